"""MLflow's SQLite database: created, upgraded and moved without ever being left half done."""

import json
import logging
import os
import re
import sqlite3
import subprocess
from contextlib import closing
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlparse
from urllib.request import url2pathname

from retrainer.backends.local.forkserver.client import with_mlflow
from retrainer.backends.local.mlflow_store import mlflow_private
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import locked
from retrainer.core.base.atomic_files import replacing, write_atomically
from retrainer.core.base.damage import passing_over
from retrainer.core.base.processes import python_module
from retrainer.core.errors import RetrainerError, explain

if TYPE_CHECKING:
    from mlflow import MlflowClient

_STAMP_FILE = "mlflow.json"


def uri_of(database: Path) -> str:
    return f"sqlite:///{database}"


def path_of(file_uri: str) -> Path:
    return Path(url2pathname(urlparse(file_uri).path))


def open_client(layout: Layout) -> "MlflowClient":
    from mlflow import MlflowClient

    ensure_store(layout)
    return MlflowClient(uri_of(layout.database), uri_of(layout.database))


@cache
def disconnect_before_forks() -> None:
    """An SQLite connection must not cross a fork. Without a pool, each query would parse the schema again."""
    from sqlalchemy import Engine, event

    engines: set[Engine] = set()
    event.listen(Engine, "engine_connect", lambda connection: engines.add(connection.engine))

    def disconnect() -> None:
        for engine in engines:
            engine.dispose()

    os.register_at_fork(before=disconnect)


def ensure_store(layout: Layout) -> None:
    if _last_stamp(layout) != _stamp(layout):
        with_mlflow(_bring_up_to_date, layout, withheld=layout.withheld_env)


def _stamp(layout: Layout) -> dict[str, str]:
    return {"mlflow": version("mlflow"), "home": layout.home.as_uri()}


def _last_stamp(layout: Layout) -> dict[str, str]:
    if (file := layout.home / _STAMP_FILE).exists() and layout.database.exists():
        with passing_over(file, "It is written again."):
            return dict(json.loads(file.read_bytes()))
    return {}


def _bring_up_to_date(layout: Layout) -> None:
    """MLflow's own migrations are neither atomic nor safe against a second process, so they run on a copy."""
    with locked(layout.lock("mlflow")):
        last, stamp = _last_stamp(layout), _stamp(layout)
        if last.get("mlflow") != stamp["mlflow"]:
            _migrate(layout, last.get("mlflow"))
        if last.get("home", stamp["home"]) != stamp["home"]:
            _relocate(layout.database, f"{last['home']}/", f"{stamp['home']}/")
        write_atomically(layout.home / _STAMP_FILE, json.dumps(stamp))


def _migrate(layout: Layout, written_by: str | None) -> None:
    with layout.staged() as scratch:
        copy = scratch / layout.database.name
        if not layout.database.exists():
            _create(copy)
            with replacing(layout.database) as fresh:
                _copy(copy, fresh)
            return
        _copy(layout.database, copy)
        command = python_module("mlflow", "db", "upgrade", uri_of(copy))
        if (done := subprocess.run(command, capture_output=True, text=True, check=False)).returncode:
            errors = re.findall(r"(?m)^[\w.]*(?:Error|Exception): (.+)", done.stderr)
            why = errors[-1] if errors else f"its migration exited with {done.returncode}"
            raise explain(Exception(why)) or RetrainerError(
                f"MLflow {version('mlflow')} cannot open {layout.database}, which is unchanged: {why}",
                f"Install the MLflow that last wrote to it ({written_by or 'unknown'}), or a later one.",
            )
        # Copying back is one transaction, and keeps the file that other processes have open.
        _copy(copy, layout.database)


def _create(database: Path) -> None:
    """MLflow's client makes the tables as it first connects, and then stays connected to that file."""
    from mlflow import MlflowClient

    # Each migration is announced at INFO, by loggers that the migrations set up afresh.
    logging.disable(logging.INFO)
    try:
        MlflowClient(uri_of(database), uri_of(database)).search_experiments()
    finally:
        logging.disable(logging.NOTSET)


def _copy(source: Path, destination: Path) -> None:
    with (
        closing(sqlite3.connect(source, timeout=60)) as old,
        closing(sqlite3.connect(destination, timeout=60)) as new,
    ):
        old.backup(new)


def _relocate(database: Path, old: str, new: str) -> None:
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for table, column in mlflow_private.LOCATION_COLUMNS:
            connection.execute(
                f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                f"WHERE substr({column}, 1, length(:old)) = :old",
                {"old": old, "new": new},
            )
