"""Prepares data on the compute target, so that it never leaves the cloud that holds it."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path

from .common.errors import InputError
from .common.files import SUMMARY_FILE
from .common.job import parser_of, read_json, refusal, run, write_json
from .dataset.column_roles import Options, assign_roles
from .prepare.key_detection import hints_of
from .prepare.pipeline import prepare
from .reader.parts import Pinned
from .reader.table import column_names


def main() -> None:
    parser = parser_of(__doc__, "data", "options")
    parser.add_argument("--holdout", type=Path)
    args = parser.parse_args()
    given = read_json(args.options)
    # A folder's files as the flow listed them. More may have arrived since.
    files, options = given.pop("files", None), Options(**given)
    source = Pinned(args.data, frozenset(files)) if files else args.data
    try:
        hints = hints_of(source, options.reading)
        roles = assign_roles(column_names(source, options.reading), options, lambda: hints)
        summary = prepare(
            source, args.output, options.reading, roles, options.fraction, args.holdout, options
        )
        # The flow works out the same roles from these.
        write_json(args.output / SUMMARY_FILE, summary | {"hints": asdict(hints)})
    except InputError as error:
        write_json(args.output / SUMMARY_FILE, refusal(error))
        print(f"The data was refused: {error}")
    else:
        print(f"Prepared {summary['rows']} rows.")


if __name__ == "__main__":
    run(main)
