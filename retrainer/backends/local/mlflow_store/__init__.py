"""MLflow's tracking store and model registry, on SQLite."""
