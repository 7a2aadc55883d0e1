"""The embedded workspace: folders, detached processes and MLflow on SQLite."""
