"""Reads a query's rows from a spec's database through SQLAlchemy, in bounded time and memory."""

import os
import queue
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, make_url
from sqlalchemy.exc import ArgumentError, NoSuchModuleError, SQLAlchemyError
from sqlparse import lexer, tokens

from retrainer.core.data.sql.failures import connection_failure, query_failure
from retrainer.core.errors import UsageError
from retrainer.core.spec.sections.sql import Sql

# Gives the value of a Prefect Secret block, by its name.
ReadBlock = Callable[[str], str]
# The names of the columns, and some rows.
Rows = tuple[list[str], Sequence[Any]]

_CONNECT_SECONDS = 20
_CELLS_AT_ONCE, _BYTES_AT_ONCE = 100_000, 4 << 20
# Each of retrainer's extras, by its dialect, with the driver that it installs.
_EXTRAS = {"postgresql": "psycopg", "mysql": "pymysql", "mariadb": "pymysql", "mssql": "pyodbc"}
_MYSQL, _MYSQL_BIT = ("mysql", "mariadb"), 16
# MySQL commits before DDL, which would end a read-only transaction. So its whole session is read-only.
_SETTINGS = {"sqlite": "pragma query_only = on", "postgresql": "set transaction read only"} | dict.fromkeys(
    ("mysql", "mariadb"), "set session transaction read only"
)
# T-SQL needs no semicolon between statements, so every word counts.
_WRITES = """alter backup call checkpoint commit create dbcc delete deny drop exec execute grant insert into
    kill merge reconfigure restore revoke shutdown truncate update updatetext writetext"""


class Database:
    def __init__(self, sql: Sql, folder: Path, read_block: ReadBlock) -> None:
        """Refuses a wrong URL or a missing driver, without connecting. `folder` is the spec's."""
        url = _url(_resolved(sql.url, "url", read_block), folder)
        self._url = url.set(password=_resolved(sql.password, "password", read_block)) if sql.password else url
        self._engine = _engine(self._url)

    def batches(self, query: str, key: str, seconds: float) -> Generator[Rows]:
        """`key` is what errors call the query, and `seconds` is its time limit."""
        query = query.strip().rstrip(";")
        check_only_reads(self._engine.dialect.name, query, key)
        fetched: queue.Queue[Rows | Exception | None] = queue.Queue(1)
        stops: list[Callable[[], object]] = []
        abandoned, deadline = threading.Event(), time.monotonic() + seconds

        def fetch() -> None:
            try:
                with closing(self._fetch(query, key, stops.append)) as batches:
                    for rows in batches:
                        fetched.put(rows)
                        if abandoned.is_set():
                            return
                fetched.put(None)
            except Exception as error:
                fetched.put(error)

        # A driver that waits for the database cannot be interrupted, so it waits in a thread of its own.
        threading.Thread(target=fetch, daemon=True).start()
        try:
            while (left := deadline - time.monotonic()) > 0:
                with suppress(queue.Empty):
                    if isinstance(found := fetched.get(timeout=left), Exception):
                        raise found
                    if found is None:
                        return
                    yield found
            raise UsageError(
                f"The database did not finish {key} within {seconds:g} s.",
                "No row of it was kept. Make the query faster, or raise data.sql.timeout.",
            )
        finally:
            abandoned.set()
            with suppress(queue.Empty):
                fetched.get_nowait()
            for stop in stops:
                # The query may have ended, or the database may be gone.
                with suppress(Exception):
                    stop()

    def _fetch(
        self, query: str, key: str, stop_by: Callable[[Callable[[], object]], None]
    ) -> Generator[Rows]:
        try:
            connection = self._engine.connect()
        except (SQLAlchemyError, TypeError, ValueError) as error:
            raise connection_failure(error, self._url) from None
        try:
            with connection:
                make_read_only(connection)
                stop_by(partial(self._cancel, connection))
                yield from _rows(connection, query, key)
        except SQLAlchemyError as error:
            raise query_failure(error, self._url, key) from None

    def _cancel(self, connection: Connection) -> None:
        """Has the database stop its work. Other drivers end with the process, which closes the connection."""
        if connection.closed:
            return
        driver: Any = connection.connection.driver_connection
        if connection.dialect.name in _MYSQL:
            with self._engine.connect() as other:
                other.exec_driver_sql(f"kill query {driver.thread_id():d}")
        elif stop := getattr(driver, "cancel", None) or getattr(driver, "interrupt", None):
            stop()


def _rows(connection: Connection, query: str, key: str) -> Iterator[Rows]:
    # As the user wrote it: a colon or a percent sign in the query is no parameter.
    result = connection.exec_driver_sql(
        query, execution_options={"stream_results": True, "no_parameters": True}
    )
    if not (names := list(result.keys())):
        raise UsageError(f"The result of {key} has no columns.", "Select some.")
    # MySQL's drivers give a BIT as bytes.
    described = result.cursor.description if connection.dialect.name in _MYSQL else ()
    bits, size = {n for n, column in enumerate(described or ()) if column[1] == _MYSQL_BIT}, 16
    while rows := result.fetchmany(size):
        yield names, [_with_numbers(row, bits) for row in rows] if bits else rows
        sample = rows[:: max(1, len(rows) // 32)]
        fitting = _BYTES_AT_ONCE * len(sample) // sum(len(str(cell)) + 1 for row in sample for cell in row)
        size = max(1, min(2 * size, fitting, _CELLS_AT_ONCE // len(names)))


def _with_numbers(row: Sequence[Any], bits: set[int]) -> list[Any]:
    return [
        int.from_bytes(cell) if n in bits and isinstance(cell, bytes) else cell for n, cell in enumerate(row)
    ]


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


def check_only_reads(dialect: str, statement: str, key: str) -> None:
    """For a database that cannot be made read-only: refuses all but one query, which errors call `key`."""
    if dialect in _SETTINGS:
        return
    # The lexer takes a backslash for an escape, which in standard SQL it is not, and # for part of a name.
    plain = statement.replace("\\", " ").replace("#", " _")
    words = [
        text.split()[0].lower()
        for kind, text in lexer.tokenize(plain)  # type: ignore[no-untyped-call]
        if kind not in tokens.Comment and text.strip()
    ]
    words = " ".join(words).strip("; (").split()
    wrong = [word for word in words[:1] if word not in ("select", "with")]
    # After a dot it is a name, and truncate( is a function.
    uses = zip(["", *words], words, [*words[1:], ""], strict=False)
    bare = [word for before, word, after in uses if before != "." and (word, after) != ("truncate", "(")]
    if wrong := wrong or [word for word in bare if word in (";", *_WRITES.split())]:
        raise UsageError(
            f"{dialect} cannot be made read-only, and {key} has {wrong[0]!r}, so it was not sent.",
            "Write one SELECT. Quote a column that has such a name.",
        )


def make_read_only(connection: Connection) -> None:
    if setting := _SETTINGS.get(connection.dialect.name):
        connection.exec_driver_sql(setting)
