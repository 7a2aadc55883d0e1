"""The Prefect server and MLflow's UI, as child processes."""
