"""Prepares data on the compute target, so that it never leaves the cloud that holds it."""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from .errors import InputError
from .files import SUMMARY_FILE
from .preparing import prepare
from .reader.table import column_names
from .roles import Options, assign_roles


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--data", "--options", "--output"):
        parser.add_argument(flag, type=Path, required=True)
    args = parser.parse_args()
    options = Options(**json.loads(args.options.read_bytes()))
    try:
        roles = assign_roles(column_names(args.data, options.reading), options)
        summary = prepare(args.data, args.output, options.reading, roles, options.fraction)
    except InputError as error:
        # An answer, not a failure: the same data would give it again, so no retry should be paid for.
        refusal = {"refused": [error.cause, error.remedy]}
        (args.output / SUMMARY_FILE).write_text(json.dumps(refusal), encoding="utf-8")
        print(f"The data was refused: {error}")
    else:
        print(f"Prepared {summary['rows']} rows.")


if __name__ == "__main__":
    main()
