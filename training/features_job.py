"""Tries the user's feature function on the data, in the environment that would train on it."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

import pandas as pd

from .common.clean_csv import read_as_text
from .common.errors import InputError, exit_code_of
from .common.files import SUMMARY_FILE
from .own_features.derivation import derive
from .own_features.function import Function
from .own_features.independence import check_independence
from .portable.cells.frames import AS_TRAINED
from .portable.cells.schema import Schema


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--train", "--holdout", "--schema", "--output"):
        parser.add_argument(flag, type=Path, required=True)
    for flag in ("--feature-function", "--target"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--key")
    args = parser.parse_args()
    schema, function = (
        Schema.of(json.loads(args.schema.read_bytes())),
        Function(args.feature_function, args.target),
    )
    frame = pd.concat(
        [read_as_text(each, list(schema.features)) for each in (args.train, args.holdout)], ignore_index=True
    )
    frame.attrs[AS_TRAINED] = True
    try:
        derived = derive(function, frame, schema, args.key)
        check_independence(function, derived.step, derived.step.typed(frame))
        summary: dict[str, object] = {"columns": derived.columns}
    except InputError as error:
        if isinstance(error.__cause__, (ImportError, OSError, MemoryError)):
            # Another try may go otherwise, with the same code and data.
            raise
        summary = {"refused": [error.cause, error.remedy]}
    args.output.mkdir(parents=True, exist_ok=True)
    (args.output / SUMMARY_FILE).write_text(json.dumps(summary), encoding="utf-8")
    print(json.dumps(summary))


if __name__ == "__main__":
    sys.exit(exit_code_of(main))
