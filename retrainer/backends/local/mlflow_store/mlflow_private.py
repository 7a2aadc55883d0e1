"""The parts of MLflow that are private or undocumented. Check these when MLflow is upgraded."""

from collections.abc import Callable, Iterable

# MLflow keeps absolute locations in these tables and columns, and has no call that changes them.
LOCATION_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)

# The client gives the same rows, but importing it would take most of a short command's time.
MODEL_VERSIONS_SQL = """
SELECT version, source, creation_time FROM model_versions
WHERE name = ? AND current_stage IS NOT 'Deleted_Internal' ORDER BY version
"""
MODEL_TAGS_SQL = "SELECT version, key, value FROM model_version_tags WHERE name = ?"
MODEL_ALIASES_SQL = "SELECT alias, version FROM registered_model_aliases WHERE name = ?"


def tracking_app(database_uri: str, artifacts_uri: str) -> Callable[..., Iterable[bytes]]:
    """Returns MLflow's REST API as a WSGI application. A process can serve only one database."""
    # `mlflow server` starts cold, opens its own socket, and lets nothing rewrite a request.
    from mlflow.server import app, handlers

    handlers.initialize_backend_stores(database_uri, database_uri, artifacts_uri)
    return app
