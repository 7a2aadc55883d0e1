"""Prepares data on the compute target, so that it never leaves the cloud that holds it."""

from __future__ import annotations

import argparse
import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from .common.errors import InputError
from .common.files import SUMMARY_FILE
from .common.job import add_images_option, parser_of, read_json, refusal, run, write_json
from .dataset.column_roles import Options, assign_roles
from .images.layout import all_tables
from .images.snapshot import SURVEYS_FOLDER, snapshot_options, take_snapshot
from .portable.cells.images import content_hash
from .portable.vector_cache import VectorCache
from .prepare.key_detection import hints_of
from .prepare.pipeline import prepare
from .reader.parts import Pinned, Source
from .reader.table import column_names


def _prepared(args: argparse.Namespace, scratch: Path) -> dict[str, Any]:
    given, holdout = read_json(args.options), args.holdout
    # A folder's files as the flow listed them. More may have arrived since.
    files, options = given.pop("files", None), Options(**given)
    source: Source = Pinned(args.data, frozenset(files)) if files else args.data
    notes: Sequence[str] = ()
    if args.images and (
        tables := all_tables(
            source, holdout, options.reading, scratch, drop=options.drop, target=options.target
        )
    ):
        stored = [each.name for each in args.images.iterdir()]
        snapshot = take_snapshot(tables, scratch, stored, VectorCache(args.images / SURVEYS_FOLDER))
        snapshot.store(stored, partial(_put, args.images))
        snapshot.write_paths(args.output)
        source, holdout, notes = snapshot.data, snapshot.holdout, snapshot.notes
        held = b"".join(each.read_bytes() for each in sorted(holdout.iterdir())) if holdout else b""
        version = content_hash(held) if held else None
        options = snapshot_options(options, snapshot.columns, version)
    hints = hints_of(source, options.reading)
    roles = assign_roles(column_names(source, options.reading), options, lambda: hints)
    summary = prepare(source, args.output, options.reading, roles, options.fraction, holdout, options)
    # The flow works out the same roles from these.
    return summary | {
        "hints": asdict(hints),
        "holdout": options.holdout,
        "notes": [*notes, *summary["notes"]],
    }


def _put(folder: Path, name: str, content: bytes) -> None:
    (draft := folder / f".{uuid.uuid4().hex}.partial").write_bytes(content)
    draft.replace(folder / name)


def main() -> None:
    parser = parser_of(__doc__, "data", "options")
    parser.add_argument("--holdout", type=Path)
    add_images_option(parser)
    args = parser.parse_args()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            write_json(args.output / SUMMARY_FILE, summary := _prepared(args, Path(scratch)))
    except InputError as error:
        write_json(args.output / SUMMARY_FILE, refusal(error))
        print(f"The data was refused: {error}")
    else:
        print(f"Prepared {summary['rows']} rows.")


if __name__ == "__main__":
    run(main)
