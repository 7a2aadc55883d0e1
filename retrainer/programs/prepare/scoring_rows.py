"""Reads a file to score as the model's training data was read, and writes it as plain CSV."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..common.errors import InputError
from ..common.files import IMAGES_FOLDER
from ..dataset.column_roles import find_column
from ..dataset.read_options import DeclaredType, Purpose, Reading
from ..images.to_score import stage_pictures, with_paths
from ..portable.cells.canonical import name_key
from ..portable.cells.dates import CLOCKS
from ..portable.cells.reading import are_too_many
from ..portable.cells.schema import Schema
from ..reader.column_types.normalization import Column
from ..reader.parts import Source
from ..reader.table import Table, column_names, open_table
from ..scoring.predictions import is_answer
from .part_writer import write_header, write_rows

_PLAINLY = "Write numbers as 1234.5, and dates as 2024-01-31."


def clean_rows(given: Path, output: Path, trained: Reading, target: str, stored: dict[str, Any]) -> list[str]:
    """`stored` is the training data's schema. Returns the notes on what was repaired."""
    schema = Schema.of(stored)
    source, notes = (
        stage_pictures(given, schema.images, output.with_name(IMAGES_FOLDER))
        if schema.images
        else (given, ())
    )
    needed, types = _needed(schema), declared_types(schema, [name for name in schema.types if name != target])
    reading = replace(layout_of(source, trained, target, needed), types=types, decimal=None, date_order=None)
    purpose = Purpose(scoring=True, trained=schema)
    with open_table(source, reading, purpose, scratch=output.parent) as table, output.open("wb") as file:
        check_readable(table, needed, schema)
        clocks = {name_key(name): clock for name, clock in schema.clocks.items()}
        for name, column in table.columns.items():
            # Rows that all happen to be from midnight are still spelled as the training data's were.
            column.clock = max(column.clock, clocks.get(name_key(name), ""), key=CLOCKS.index)
        spelled = {name_key(name): name for name in schema.features if name not in table.columns}
        write_header(file, [spelled.pop(name_key(name), name) for name in table.columns])
        for batch in table.batches():
            write_rows(file, list(batch.cells.values()))
        return [*notes, *table.notes]


def declared_types(schema: Schema, names: Iterable[str]) -> dict[str, DeclaredType]:
    """The data.types by which the reader gives these columns the types that they had in training."""
    types: dict[str, Any] = {name: schema.types[name] for name in names}
    return types | {
        name: "category" for name in types if types[name] == "text" and name not in schema.verbatim
    }


def _needed(schema: Schema) -> set[str]:
    return {name_key(name) for name in schema.features if name not in schema.unused}


def check_settled(column: Column) -> None:
    if column.unsettled:
        raise InputError(column.unsettled.cause, _PLAINLY)


def check_readable(table: Table, needed: Collection[str], schema: Schema) -> None:
    """Raises if a needed column, given by its `name_key`, may not mean what it did in the training data."""
    zones = {name_key(name): zoned for name, zoned in schema.zones.items()}
    for name, column in table.columns.items():
        if name_key(name) not in needed:
            continue
        check_settled(column)
        zoned = zones.get(name_key(name))
        if zoned is not None and column.zones - {zoned} and (column.clock or zoned):
            raise InputError(replace(column, zoned=zoned).zone_refusal())
        if are_too_many(column.lost, table.rows):
            raise InputError(
                f"Column {name!r} holds no {column.type} in {column.lost:,} of {table.rows:,} rows, "
                f"but {column.lost_examples}.",
                f"{_PLAINLY} Leave a cell empty for a blank.",
            )


def keep_columns(
    source: Path, output: Path, trained: Reading, target: str, stored: dict[str, Any], names: Sequence[str]
) -> None:
    """Writes those columns of the same rows, with each cell as the file has it."""
    schema = Schema.of(stored)
    with with_paths(source, schema.images) if schema.images else nullcontext(source) as table:
        _keep(table, output, layout_of(table, trained, target, _needed(schema)), names)


def _keep(source: Path, output: Path, reading: Reading, names: Sequence[str]) -> None:
    present = column_names(source, reading)
    kept = list(dict.fromkeys(find_column(name, present, "--keep") for name in names))
    if taken := [name for name in kept if is_answer(name)]:
        raise InputError(
            f"The predictions have a column {taken[0]!r} of their own.", "Rename it in the data."
        )
    reading = replace(reading, types=dict.fromkeys(kept, "text"))
    with (
        open_table(source, reading, Purpose(scoring=True), scratch=output.parent) as table,
        output.open("wb") as file,
    ):
        write_header(file, kept)
        for batch in table.batches(kept):
            write_rows(file, [batch.cells[name] for name in kept])


def layout_of(source: Source, trained: Reading, target: str, needed: set[str]) -> Reading:
    """It may be laid out plainly, or as the training file was. With no header, it may lack the target."""
    footer = 0 if trained.footer_rows == 0 else None
    plain = Reading(
        na_values=trained.na_values, encoding=trained.encoding, quotes=trained.quotes, footer_rows=footer
    )
    columns = [name for name in trained.columns if name_key(name) != name_key(target)]
    # A header on the first line, as the model names it, needs no guess.
    first = replace(plain, header_row=1)
    laid_out = replace(trained, footer_rows=footer)
    options = [plain, first, laid_out, replace(laid_out, columns=columns), replace(plain, columns=columns)]
    if trained.first_row == (trained.header_row or 1) + 1:
        # The spec says that no units follow the header.
        options.insert(0, laid_out)
    for reading in options:
        try:
            if needed <= set(map(name_key, column_names(source, reading))):
                return reading
        except InputError:
            continue
    return plain
