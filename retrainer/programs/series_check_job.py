"""Looks for faults in the rows of a panel that are new since the champion's data."""

from __future__ import annotations

from dataclasses import asdict

from .checks.evidence import Evidence
from .common.clean_csv import read_as_text
from .common.job import parser_of, read_json, run
from .portable.forecast.columns import SeriesColumns
from .portable.forecast.panel import SERIES, TICK, VALUE
from .series.faults import faults_in
from .series.survey import Series


def main() -> None:
    args = parser_of(__doc__, "old-refit", "old-schema", "refit", "schema").parse_args()
    before, today = (
        Series.of(SeriesColumns.of(read_json(schema)), read_as_text(rows))
        for schema, rows in ((args.old_schema, args.old_refit), (args.schema, args.refit))
    )
    # A corrected value is new too.
    new = len(today.rows) - len(today.rows.merge(before.rows, on=[SERIES, TICK, VALUE]))
    faults = [asdict(each) for each in faults_in(today, before.panel)]
    Evidence({"rows": new, "faults": faults}).write(args.output)
    print(f"Checked {new} new rows.")


if __name__ == "__main__":
    run(main)
