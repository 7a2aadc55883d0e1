"""Reads a Parquet file's values as text. Structs become columns such as `address.city`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...common.errors import InputError
from ..layout.column_names import distinct_names
from ..limits import check_unpacked, check_width
from ..notes import Notes
from ..rows import BATCH_CHARACTERS, NATIVE, Part, batch_rows

_INDEX = re.compile(r"__index_level_\d+__|Unnamed: 0")
# The metadata of a field of floats that were durations, in a query's snapshot.
IN_SECONDS = {b"unit": b"seconds"}


def parquet_part(name: str, file: IO[bytes], notes: Notes) -> Part:
    with _parsing(name):
        source = pq.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
        about, fields = source.metadata, _flat(source.schema_arrow.empty_table()).schema
    # Parquet rightly stores a constant column in a few bytes, so only the total is limited.
    stored = sum(about.row_group(group).total_byte_size for group in range(about.num_row_groups))
    unpacked = max(stored, 2 * about.num_rows * len(fields))
    check_unpacked(name, unpacked, unpacked)
    size = max(1, min(batch_rows(len(fields)), 16_384, BATCH_CHARACTERS * about.num_rows // max(1, stored)))
    return arrow_part(
        name, "Parquet", source.schema_arrow, source.iter_batches(size, use_threads=False), notes
    )


def arrow_part(name: str, kind: str, schema: Any, stored: Iterable[Any], notes: Notes) -> Part:
    """`stored` gives Arrow's record batches."""
    fields = _flat(schema.empty_table()).schema
    check_width(name, len(fields))
    kept = [i for i, f in enumerate(fields) if not (_INDEX.fullmatch(f.name) and pa.types.is_integer(f.type))]
    if len(kept) < len(fields):
        notes.add(name, "left out an exported index column")
    names = distinct_names(name, [fields[i].name for i in kept], notes)

    def batches() -> Iterator[dict[str, Any]]:
        total = 0
        with _parsing(name):
            for batch in filter(len, stored):
                total += batch.nbytes
                check_unpacked(name, total, total)
                table = _flat(pa.Table.from_batches([batch]))
                yield {title: _text(table[i].combine_chunks()) for title, i in zip(names, kept, strict=True)}

    durations = (
        title
        for title, i in zip(names, kept, strict=True)
        if pa.types.is_duration(fields[i].type) or fields[i].metadata == IN_SECONDS
    )
    return Part(name, kind, names, batches(), durations=frozenset(durations))


@contextmanager
def _parsing(name: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise InputError(
            f"{name} is cut short, or is a Parquet file that cannot be read: {error}", "Export it again."
        ) from error


def _flat(table: Any) -> Any:
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    return table


def _text(values: Any) -> Any:
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    kind = values.type
    if kind in (pa.string(), pa.large_string(), pa.string_view()):
        # Arrow takes a file's word that its text is UTF-8.
        values.validate(full=True)
    elif pa.types.is_timestamp(kind) and kind.tz:
        values = pc.binary_join_element_wise(values.cast(pa.timestamp(kind.unit)).cast(pa.string()), "Z", "")
    elif pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        values = pc.binary_join_element_wise(NATIVE, values.cast(pa.string()), "")
    elif pa.types.is_duration(kind):
        values = pa.array([None if v is None else f"{NATIVE}{v.total_seconds()}" for v in values.to_pylist()])
    try:
        return values.cast(pa.string()).fill_null("")
    except pa.ArrowException:
        # Lists, maps and raw bytes.
        items = values.to_pylist()
        return pa.array(["" if v is None else json.dumps(v, default=str) for v in items], pa.string())
