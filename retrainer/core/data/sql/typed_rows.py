"""Writes a query's rows as Parquet, in flat memory, and hashes them regardless of their order.

SQLite types each value, not each column, and any column may start with nulls. So the rows are set aside as
text, and each column gets its type once all of them have been seen.
"""

import hashlib
import json
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from retrainer.core.base.hashing import digest
from retrainer.core.errors import UsageError
from retrainer.programs.common.errors import listed
from retrainer.programs.portable.cells.canonical import name_key
from retrainer.programs.reader.file_formats.parquet import IN_SECONDS

# In each version's hash. Raise it when the same rows must give another snapshot.
FORMAT = 1
# How a value that `str` does not suit is written: as the reader writes that type of a Parquet file.
_SPELLINGS: dict[type, Callable[[Any], str]] = {
    timedelta: lambda value: str(value.total_seconds()),
    bytes: lambda value: json.dumps(str(value)),
    memoryview: lambda value: json.dumps(str(bytes(value))),
    **dict.fromkeys((list, dict), lambda value: json.dumps(value, default=str)),
    # The session's zone is no part of the data.
    datetime: lambda value: str(value.astimezone(UTC) if value.tzinfo else value),
}
# For a column whose values are all of these types, what to store it as. The first that fits is taken.
_TYPES: list[tuple[set[type], list[Any]]] = [
    ({bool}, [pa.bool_()]),
    ({int, Decimal}, [pa.int64(), pa.decimal128(38, 0), pa.float64()]),
    ({int, Decimal, float, timedelta}, [pa.float64()]),
    ({date}, [pa.date32()]),
    ({datetime}, [pa.timestamp("us"), pa.timestamp("us", "UTC")]),
]


def write_rows(batches: Iterable[tuple[list[str], Sequence[Any]]], file: Path) -> str:
    """Returns the rows' version."""
    with tempfile.TemporaryFile(dir=file.parent) as spool:
        kinds: dict[str, set[type]] = {}
        total, writer = np.zeros(4, np.uint64), None
        for names, rows in batches:
            if twice := [name for name in dict.fromkeys(names) if names.count(name) > 1]:
                raise UsageError(
                    f"The query gives two columns called {listed(twice)}.", "Rename one with AS."
                )
            texts = {}
            for name, values in zip(names, zip(*rows, strict=True), strict=True):
                kinds.setdefault(name, set()).update(found := set(map(type, values)) - {type(None)})
                texts[name] = _as_text(values, found)
            batch = pa.record_batch(texts)
            writer = writer or pa.ipc.new_stream(spool, batch.schema)
            writer.write_batch(batch)
            total += _hash_sum(batch.columns)
        if writer is None:
            raise UsageError("The query of data.sql gives no rows.", "Nothing was trained. Check the query.")
        writer.close()

        def stored() -> Iterator[Any]:
            spool.seek(0)
            yield from pa.ipc.open_stream(spool)

        schema = _schema(kinds, stored)
        with pq.ParquetWriter(file, schema) as parquet:
            for batch in stored():
                parquet.write_batch(batch.cast(schema))
    return digest([FORMAT, [[each.name, str(each.type)] for each in schema], total.tolist()])


def hash_rows(batches: Iterable[tuple[list[str], Sequence[Any]]], target: str) -> tuple[list[int], list[int]]:
    """A hash of all the cells, and one of the count of rows with their labels."""
    cells, labels = np.zeros((2, 4), np.uint64)
    for names, rows in batches:
        texts = [_as_text(values, set(map(type, values))) for values in zip(*rows, strict=True)]
        chosen = [text for name, text in zip(names, texts, strict=True) if name_key(name) == name_key(target)]
        cells += _hash_sum(texts)
        labels += _hash_sum(chosen or [pa.nulls(len(rows), pa.string())])
    return cells.tolist(), labels.tolist()


def _as_text(values: Sequence[Any], kinds: set[type]) -> Any:
    if kinds - {str}:
        values = [None if each is None else _SPELLINGS.get(type(each), str)(each) for each in values]
    return pa.array(values, pa.string())


def _hash_sum(columns: Sequence[Any]) -> Any:
    """A sum does not depend on the order, and unlike an exclusive or it counts a row that comes twice."""
    rows = pc.binary_join_element_wise(*columns, "\x1f", null_handling="replace", null_replacement="\0")
    digests = b"".join([hashlib.sha256(row).digest() for row in rows.cast(pa.binary()).to_pylist()])
    return np.frombuffer(digests, "<u8").reshape(-1, 4).sum(axis=0)


def _schema(kinds: dict[str, set[type]], stored: Callable[[], Iterator[Any]]) -> Any:
    fitting = {
        name: next((types for among, types in _TYPES if found and found <= among), [])
        for name, found in kinds.items()
    }
    for batch in stored():
        fitting = {
            name: [each for each in types if _fits(batch[name], each)] for name, types in fitting.items()
        }
    return pa.schema(
        pa.field(name, (*types, pa.string())[0], metadata=IN_SECONDS if kinds[name] == {timedelta} else None)
        for name, types in fitting.items()
    )


def _fits(texts: Any, kind: Any) -> bool:
    try:
        texts.cast(kind)
    except pa.ArrowInvalid:
        return False
    return True
