"""Puts a query's rows in a file, which all else then takes for a spec's data on this machine."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from retrainer.core.base.hashing import digest
from retrainer.core.errors import UsageError
from retrainer.core.spec import Spec
from retrainer.core.spec.documents import read_text
from retrainer.core.spec.sections.sql import Sql
from retrainer.core.workspace.listing import Listing, Stamp, join_listings, local_files
from retrainer.core.workspace.state_folder import MARKER_FILE, home_beside

if TYPE_CHECKING:
    from retrainer.core.data.sql.database import Database, ReadBlock

# In a query's listing, the stamp of all its cells. One such as now() changes at every look.
EVERY_CELL = "/cells"
_KEY, _SECONDS = "the query of data.sql", 3600
_NAME = re.compile(r"query-snapshot-([0-9a-f]{16})\.parquet")


def snapshot_version(file: Path) -> str | None:
    """A snapshot's name holds its version, since its bytes depend on the order of its rows."""
    found = _NAME.fullmatch(file.name)
    return found[1] if found else None


@contextmanager
def with_snapshot(spec: Spec, read_block: "ReadBlock") -> Iterator[Spec]:
    """The spec with data.path in place of data.sql, for as long as the block lasts. Any other spec as it is.

    The file exists only once the query has given its last row, so nothing can read a partial result.
    """
    if (sql := spec.data.sql) is None or spec.data.path:
        yield spec
        return
    from retrainer.core.data.sql.typed_rows import write_rows

    database, home = _database(spec, sql, read_block), home_beside(spec.file)
    # There `gc` removes what a killed run leaves.
    staging = home / "staging" if (home / MARKER_FILE).exists() else None
    if staging:
        staging.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=staging) as folder:
        draft = Path(folder, "draft")
        with closing(database.batches(_query(sql), _KEY, _seconds(spec, sql))) as batches:
            file = draft.rename(draft.with_name(f"query-snapshot-{write_rows(batches, draft)}.parquet"))
        yield spec.model_copy(update={"data": spec.data.model_copy(update={"path": file})})


def check_sql(spec: Spec) -> None:
    """Finds what is wrong without asking the database or Prefect."""
    if sql := spec.data.sql:
        _query(sql)
        if not sql.needs_block:
            _database(spec, sql, str)


def query_listing(spec: Spec, read_block: "ReadBlock") -> Listing:
    """What tells whether there is new data, as if it were the stamps of files."""
    from retrainer.core.data.sql.typed_rows import hash_rows

    sql = spec.data.sql
    assert sql is not None
    database, query = _database(spec, sql, read_block), _query(sql)
    if sql.watch_query:
        batches = database.batches(sql.watch_query, "data.sql.watch_query", _seconds(spec, sql))
        answers: dict[str, object] = {"query": sorted(repr(row) for _, rows in batches for row in rows)}
    else:
        rows, labels = hash_rows(database.batches(query, _KEY, _seconds(spec, sql)), spec.data.target or "")
        answers = {"query": labels, EVERY_CELL: rows}
    holdout = local_files(Path(spec.split.path), whole=False) if spec.split.path else None
    return join_listings({name: Stamp(digest([query, each])) for name, each in answers.items()}, holdout)


def _seconds(spec: Spec, sql: Sql) -> float:
    return sql.timeout or spec.train.limits.timeout or _SECONDS


def _database(spec: Spec, sql: Sql, read_block: "ReadBlock") -> "Database":
    from retrainer.core.data.sql.database import Database

    return Database(sql, spec.file.parent, read_block)


def _query(sql: Sql) -> str:
    if sql.query_file is None:
        return str(sql.query)
    if not sql.query_file.is_file():
        raise UsageError(
            f"data.sql.query_file names {sql.query_file}, which does not exist.",
            "It is relative to the spec.",
        )
    if not (query := read_text(sql.query_file)).strip():
        raise UsageError(f"{sql.query_file} holds no query.", "Write one, as in: select * from TABLE.")
    return query
