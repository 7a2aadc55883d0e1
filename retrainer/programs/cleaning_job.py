"""A batch deployment's first step: reads a folder as the model's training data was read."""

from __future__ import annotations

from .common.files import BASELINE_FILE, KEPT_FILE, READING_FILE, ROWS_FILE, SCHEMA_FILE
from .common.job import parser_of, read_json, run
from .dataset.read_options import Reading
from .monitoring.baseline import Baseline
from .monitoring.inputs import input_warnings
from .prepare.scoring_rows import clean_rows, keep_columns


def main() -> None:
    args = parser_of(__doc__, "data").parse_args()
    given, schema = (read_json(name) for name in (READING_FILE, SCHEMA_FILE))
    # A file that was uploaded alone is read whatever its name.
    files = [path for path in args.data.rglob("*") if path.is_file()]
    source = files[0] if files == list(args.data.iterdir())[:1] else args.data
    args.output.mkdir(parents=True, exist_ok=True)
    rows = args.output / ROWS_FILE
    reading, target = Reading(**given["reading"]), given["target"]
    notes = clean_rows(source, rows, reading, target, schema)
    if names := [*schema.get("images", ()), *(given.get("keep") or ())]:
        keep_columns(source, args.output / KEPT_FILE, reading, target, schema, names)
    for note in notes + input_warnings(rows, Baseline(**read_json(BASELINE_FILE))):
        print(f"Note: {note}")


if __name__ == "__main__":
    run(main)
