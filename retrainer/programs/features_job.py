"""Tries the user's feature function on the data, in the environment that would train on it."""

from __future__ import annotations

import json

import pandas as pd

from .common.clean_csv import read_as_text
from .common.errors import InputError
from .common.files import SUMMARY_FILE
from .common.job import parser_of, read_json, refusal, run, write_json
from .own_features.derivation import check_independence, derive
from .own_features.function import Function
from .portable.cells.frames import AS_TRAINED
from .portable.cells.schema import Schema


def main() -> None:
    parser = parser_of(__doc__, "train", "holdout", "schema")
    for flag in ("--feature-function", "--target"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--key")
    args = parser.parse_args()
    schema, function = (
        Schema.of(read_json(args.schema)),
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
        summary = refusal(error)
    write_json(args.output / SUMMARY_FILE, summary)
    print(json.dumps(summary))


if __name__ == "__main__":
    run(main)
