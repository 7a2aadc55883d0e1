"""Looks for faults in the rows of a panel that are new since the champion's data."""

from __future__ import annotations

from dataclasses import asdict

import numpy as np

from .checks.evidence import Evidence
from .common.clean_csv import read_as_text
from .common.job import parser_of, read_json, run
from .portable.forecast.columns import SeriesColumns
from .portable.forecast.panel import SERIES, TICK, VALUE
from .series.faults import faults_in
from .series.survey import Series

_PLOTTED, _PLOTTED_ROWS = 4, 110


def _values(today: Series, before: Series, series: int) -> dict[str, list[float | None]]:
    panel = today.panel
    since = before.panel.ended[before.panel.names == panel.names[series]].max(initial=panel.began[series])
    ends = {
        "old": (max(panel.began[series], since - _PLOTTED_ROWS), since),
        "new": (since + 1, panel.ended[series]),
    }
    found = {name: panel.values(series, np.arange(first, last + 1)) for name, (first, last) in ends.items()}
    return {
        name: [None if np.isnan(each) else each for each in values.tolist()] for name, values in found.items()
    }


def main() -> None:
    args = parser_of(__doc__, "old-refit", "old-schema", "refit", "schema").parse_args()
    before, today = (
        Series.of(SeriesColumns.of(read_json(schema)), read_as_text(rows))
        for schema, rows in ((args.old_schema, args.old_refit), (args.schema, args.refit))
    )
    # A corrected value is new too.
    new = len(today.rows) - len(today.rows.merge(before.rows, on=[SERIES, TICK, VALUE]))
    faults = faults_in(today, before.panel)
    plotted = {today.describe(each.series): _values(today, before, each.series) for each in faults[:_PLOTTED]}
    Evidence({"rows": new, "faults": [*map(asdict, faults)], "series": plotted}).write(args.output)
    print(f"Checked {new} new rows.")


if __name__ == "__main__":
    run(main)
