"""Reads a Delta table as it was at one of its commits."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from ...common.errors import InputError
from ..notes import Notes
from ..rows import Part
from ..table_formats import delta_version
from .parquet import arrow_part


def delta_part(commit: Path, notes: Notes) -> Part:
    return arrow_part(
        commit.absolute().parents[1].name,
        f"version {delta_version(commit)} of a Delta table",
        *_scan(commit),
        notes,
    )


def save_as_parquet(commit: Path, file: Path) -> None:
    schema, batches = _scan(commit)
    with pq.ParquetWriter(file, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _scan(commit: Path) -> tuple[Any, Iterator[Any]]:
    folder = commit.absolute().parents[1]
    with _reading(folder):
        from deltalake import DeltaTable, QueryBuilder

        engine = QueryBuilder()
        # In parallel, each reading would give the rows in another order.
        engine.execute("set datafusion.execution.target_partitions = 1").read_all()
        engine.register("rows", DeltaTable(folder, version=delta_version(commit)))
        schema = pa.schema(engine.execute('select * from "rows" limit 0').schema)

    def batches() -> Iterator[Any]:
        with _reading(folder):
            yield from pa.RecordBatchReader.from_stream(engine.execute('select * from "rows"'))

    return schema, batches()


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The library raises its own errors, Arrow's and plain ones alike.
        said = str(error).strip().splitlines()[0][:300]
        raise InputError(
            f"The Delta table {folder.name} cannot be read: {said}",
            "deltalake lacks that feature. Query the table with data.sql, or export it to Parquet."
            if re.search(r"(?i)unsupported|not (yet )?supported|unknown feature", said)
            else "Check that its log and its files are all there.",
        ) from error
