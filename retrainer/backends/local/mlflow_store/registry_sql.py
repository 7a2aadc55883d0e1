"""Reads MLflow's registry straight from its tables, since importing MLflow would be most of a command's time.

A test holds this to what MLflow's client says. Every write goes through that client.
"""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

from retrainer.backends.local.mlflow_store.database import ensure_store
from retrainer.backends.local.mlflow_store.mlflow_private import (
    MODEL_ALIASES_SQL,
    MODEL_TAGS_SQL,
    MODEL_VERSIONS_SQL,
)
from retrainer.backends.local.state.layout import Layout


@dataclass(frozen=True)
class Entry:
    version: int
    source: str
    created_ms: int
    tags: dict[str, str]
    aliases: list[str]


def entries(layout: Layout, name: str) -> list[Entry]:
    """Oldest first."""
    if not layout.database.exists():
        return []
    ensure_store(layout)
    with closing(sqlite3.connect(layout.database, timeout=5)) as database:
        # One transaction, so that a version is never seen without its tags.
        database.execute("BEGIN")
        found = {
            row[0]: Entry(row[0], row[1], row[2], {}, [])
            for row in database.execute(MODEL_VERSIONS_SQL, [name])
        }
        for version, key, value in database.execute(MODEL_TAGS_SQL, [name]):
            if version in found:
                found[version].tags[key] = value
        for alias, version in database.execute(MODEL_ALIASES_SQL, [name]):
            if version in found:
                found[version].aliases.append(alias)
    return list(found.values())


def tags_of_all_versions(layout: Layout, name: str) -> list[dict[str, str]]:
    """Of deleted versions too, which MLflow only marks."""
    if not layout.database.exists():
        return []
    ensure_store(layout)
    found: dict[int, dict[str, str]] = {}
    with closing(sqlite3.connect(layout.database, timeout=5)) as database:
        for version, key, value in database.execute(MODEL_TAGS_SQL, [name]):
            found.setdefault(version, {})[key] = value
    return list(found.values())
