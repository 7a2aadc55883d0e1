"""Prefect flows that retrain a model without paying twice or shipping a worse one."""

import os

# Prefect and MLflow read these at import, and every process that we start inherits them.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
