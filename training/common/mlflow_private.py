"""Every use of a part of MLflow that is private or undocumented. Check these when MLflow is upgraded.

Each function imports MLflow itself, since most commands that import this module must not wait for MLflow.
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from typing import Any

# MLflow imports these on first use, so importing its public modules before a fork does not load them.
STORE_MODULES = ("mlflow.store.tracking.sqlalchemy_store", "mlflow.store.model_registry.sqlalchemy_store")
AUTOLOG_MODULE = "mlflow.sklearn.utils"
REST_CLIENT_MODULE = "mlflow.tracking.request_header.registry"

# The SQL store keeps an infinite metric as the largest float, and no call tells the two apart.
STORED_INFINITY = 1.79e308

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


def upgrade_database(uri: str) -> None:
    """Creates or migrates the tables, as `mlflow db upgrade` does."""
    # The public way is that command, whose new process would import MLflow again.
    import mlflow.db

    # Each migration is announced at INFO, by loggers that the migrations set up afresh.
    logging.disable(logging.INFO)
    try:
        mlflow.db.upgrade.main([uri], standalone_mode=False)
    finally:
        logging.disable(logging.NOTSET)


def tracking_app(database_uri: str, artifacts_uri: str) -> Callable[..., Iterable[bytes]]:
    """Returns MLflow's REST API as a WSGI application. A process can serve only one database."""
    # `mlflow server` starts cold, opens its own socket, and lets nothing rewrite a request.
    from mlflow.server import app, handlers

    handlers.initialize_backend_stores(database_uri, database_uri, artifacts_uri)
    return app


def artifact_repository(uri: str) -> Any:
    """Returns the object that uploads to an artifact location, with a `log_artifacts` method."""
    # Azure's plugin needs MLflow's global URI changed while this is built. The client builds and uploads
    # in one call, so the URI would stay changed for the whole upload.
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(uri)


def wrap_requirement_inference(wrap: Callable[[Any], Any]) -> None:
    """Makes saving a model call `wrap(infer_pip_requirements)` in place of that function."""
    # A user's script makes the call that saves, so no argument of ours can reach it.
    import mlflow.models

    mlflow.models.infer_pip_requirements = wrap(mlflow.models.infer_pip_requirements)


def cache_installed_packages() -> None:
    """Reads every installed package's list of files, which saving a first model would otherwise do."""
    # The only public way to fill this cache is to save a model.
    from mlflow.utils.requirements_utils import warn_dependency_requirement_mismatches

    warn_dependency_requirement_mismatches(["numpy"])
