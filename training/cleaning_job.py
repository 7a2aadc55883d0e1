"""A batch deployment's first step: reads a folder as the model's training data was read."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from .common.errors import exit_code_of
from .common.files import BASELINE_FILE, KEPT_FILE, READING_FILE, ROWS_FILE, SCHEMA_FILE
from .dataset.read_options import Reading
from .monitoring.baseline import Baseline
from .monitoring.inputs import input_warnings
from .prepare.scoring_rows import clean_rows, keep_columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--data", "--output"):
        parser.add_argument(flag, type=Path, required=True)
    args = parser.parse_args()
    given, schema = (json.loads(Path(name).read_bytes()) for name in (READING_FILE, SCHEMA_FILE))
    # A file that was uploaded alone is read whatever its name.
    files = [path for path in args.data.rglob("*") if path.is_file()]
    source = files[0] if files == list(args.data.iterdir())[:1] else args.data
    args.output.mkdir(parents=True, exist_ok=True)
    rows = args.output / ROWS_FILE
    notes = clean_rows(source, rows, Reading(**given["reading"]), given["target"], schema)
    if names := given.get("keep"):
        keep_columns(
            source, args.output / KEPT_FILE, Reading(**given["reading"]), given["target"], schema, names
        )
    for note in notes + input_warnings(rows, Baseline(**json.loads(Path(BASELINE_FILE).read_bytes()))):
        print(f"Note: {note}")


if __name__ == "__main__":
    sys.exit(exit_code_of(main))
