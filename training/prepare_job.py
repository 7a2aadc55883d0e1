"""Prepares data on the compute target, so that it never leaves the cloud that holds it."""

from __future__ import annotations

import argparse
import json
from dataclasses import asdict
from pathlib import Path

from .common.errors import InputError
from .common.files import SUMMARY_FILE
from .dataset.column_roles import Options, assign_roles
from .prepare.key_detection import hints_of
from .prepare.pipeline import prepare
from .reader.parts import Pinned
from .reader.table import column_names


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--data", "--options", "--output"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--holdout", type=Path)
    args = parser.parse_args()
    given = json.loads(args.options.read_bytes())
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
        (args.output / SUMMARY_FILE).write_text(
            json.dumps(summary | {"hints": asdict(hints)}), encoding="utf-8"
        )
    except InputError as error:
        # An answer, not a failure: the same data would give it again, so no retry should be paid for.
        refusal = {"refused": [error.cause, error.remedy]}
        (args.output / SUMMARY_FILE).write_text(json.dumps(refusal), encoding="utf-8")
        print(f"The data was refused: {error}")
    else:
        print(f"Prepared {summary['rows']} rows.")


if __name__ == "__main__":
    main()
