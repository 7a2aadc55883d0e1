"""Connects to a spec's database through SQLAlchemy, read-only, and keeps its password out of every error."""

import os
import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, DataError, DBAPIError, NoSuchModuleError, SQLAlchemyError

from retrainer.core.errors import RetrainerError, TransientError, UsageError
from retrainer.core.spec.sections.sql import Sql

# Gives the value of a Prefect Secret block, by its name.
ReadBlock = Callable[[str], str]

_CONNECT_SECONDS = 20
_CELLS_AT_ONCE = 200_000
# Each of retrainer's extras, by its dialect, with the driver that it installs.
_EXTRAS = {"postgresql": "psycopg", "mysql": "pymysql", "mariadb": "pymysql", "mssql": "pyodbc"}
_READ_ONLY = {"sqlite": "pragma query_only = on"} | dict.fromkeys(
    ("postgresql", "mysql", "mariadb", "oracle"), "set transaction read only"
)
# Drivers give no code for a refused connection. Trying these again could only lock the account.
_REFUSED = re.compile(
    r"(?i)authenticat|password|denied|does not exist|unknown database|invalid|login failed|not a database"
)


class Database:
    def __init__(self, sql: Sql, folder: Path, read_block: ReadBlock) -> None:
        """Refuses a wrong URL or a missing driver, without connecting. `folder` is the spec's."""
        url = _url(_resolved(sql.url, "url", read_block), folder)
        self._url = url.set(password=_resolved(sql.password, "password", read_block)) if sql.password else url
        self._engine = _engine(self._url)

    def batches(self, query: str, key: str) -> Generator[tuple[list[str], Sequence[Any]]]:
        """The names of the columns, with some rows at a time. `key` is what errors call the query."""
        with self._connected() as connection:
            try:
                if statement := _READ_ONLY.get(self._url.get_backend_name()):
                    connection.exec_driver_sql(statement)
                # As the user wrote it: a colon or a percent sign in the query is no parameter.
                options = {"stream_results": True, "no_parameters": True}
                result = connection.exec_driver_sql(query.strip().rstrip(";"), execution_options=options)
                if not (names := list(result.keys())):
                    raise UsageError(f"The result of {key} has no columns.", "Select some.")
                while rows := result.fetchmany(max(100, _CELLS_AT_ONCE // len(names))):
                    yield names, rows
            except SQLAlchemyError as error:
                raise self._failure(error, key) from None

    @contextmanager
    def _connected(self) -> Iterator[Connection]:
        try:
            connection = self._engine.connect()
        except (SQLAlchemyError, TypeError, ValueError) as error:
            said = self._said(error)
            passing = isinstance(error, DBAPIError) and _is_operational(error) and not _REFUSED.search(said)
            raise (TransientError if passing else UsageError)(
                f"The database of data.sql.url cannot be reached: {said}",
                "Check the URL, the login and the server.",
            ) from None
        with connection:
            yield connection

    def _failure(self, error: SQLAlchemyError, key: str) -> RetrainerError:
        said = self._said(error)
        # SQLSTATE 40 is a conflict with another transaction, as when a replica catches up.
        conflict = str(getattr(getattr(error, "orig", None), "sqlstate", "")).startswith("40")
        if getattr(error, "connection_invalidated", False) or conflict or "database is locked" in said:
            return TransientError(
                f"The database broke off {key}: {said}", "No row of it was kept. Run this again."
            )
        if isinstance(error, DataError):
            return UsageError(
                f"A value of {key} cannot be read: {said}", "Cast it, or leave it out, in the query."
            )
        return UsageError(f"The database refused {key}: {said}", "Correct the query. It may only read.")

    def _said(self, error: Exception) -> str:
        """The driver's first line. The rest repeats the query."""
        text = (str(getattr(error, "orig", error)).strip().splitlines() or [type(error).__name__])[0]
        options = [each for values in self._url.normalized_query.values() for each in values if len(each) > 7]
        for secret in filter(None, [self._url.password, quote(self._url.password or ""), *options]):
            text = text.replace(secret, "****")
        return f"{text[:400].rstrip('.')}."


def _is_operational(error: DBAPIError) -> bool:
    return any(kind.__name__ in ("OperationalError", "InterfaceError") for kind in type(error).__mro__)


def _resolved(given: str, key: str, read_block: ReadBlock) -> str:
    kind, _, name = given.partition(":")
    if kind == "block":
        return read_block(name)
    if kind == "env" and not os.environ.get(name):
        raise UsageError(
            f"data.sql.{key} names the variable {name}, which is not set.", "Set it for this process."
        )
    return os.environ[name] if kind == "env" else given


def _url(text: str, folder: Path) -> URL:
    try:
        # Hosted databases hand out postgres://, which SQLAlchemy does not take.
        url = make_url(re.sub("^postgres(?=[:+])", "postgresql", text.strip()))
    except (ArgumentError, ValueError):
        url = None
    # An @ in a password makes the rest of it a part of the host, which an error would show.
    if url is None or "@" in (url.host or ""):
        raise UsageError(
            "data.sql.url is not a database URL.",
            "Write DIALECT://USER:PASSWORD@HOST/DATABASE, with %40 for an @ in the password, or sqlite:///FILE.",
        )
    if url.drivername in _EXTRAS:
        url = url.set(drivername=f"{url.drivername}+{_EXTRAS[url.drivername]}")
    if url.get_backend_name() in ("sqlite", "duckdb") and "uri" not in url.query:
        # Connecting would create it.
        if not (file := folder / os.path.expanduser(url.database or "")).is_file():
            raise UsageError(
                f"data.sql.url names {file}, which is not a file.", "It is relative to the spec."
            )
        url = url.set(database=str(file))
    return url


def _engine(url: URL) -> Engine:
    dialect = url.get_backend_name()
    limit = (
        {"connect_timeout": _CONNECT_SECONDS}
        if dialect == "postgresql" and "connect_timeout" not in url.query
        else {}
    )
    try:
        if url.get_dialect().is_async:
            raise UsageError(
                f"{url.drivername} is an asynchronous driver.", f"Begin the URL with {dialect}:// instead."
            )
        return create_engine(url, poolclass=NullPool, connect_args=limit)
    except NoSuchModuleError:
        raise UsageError(
            f"SQLAlchemy has no dialect {url.drivername!r}, which data.sql.url names.",
            "Check its spelling, or install the dialect's package.",
        ) from None
    except ImportError as error:
        ours = url.drivername == f"{dialect}+{_EXTRAS.get(dialect)}"
        extra = dialect.replace("mariadb", "mysql")
        raise UsageError(
            f"The driver for {url.drivername} cannot be loaded: {error}.",
            f"Install retrainer's extra [{extra}]." if ours else "Install it beside retrainer.",
        ) from None
    except (ArgumentError, ValueError):
        raise UsageError(
            "data.sql.url has an option that its dialect does not take.", "Correct the URL."
        ) from None
