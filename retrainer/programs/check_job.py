"""Has the champion predict the rows that are new since its data. Runs in the champion's own environment."""

from __future__ import annotations

import json
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd

from .checks.measure import Model, measure
from .checks.sampling import Columns, draw_samples
from .common.clean_csv import CsvTable
from .common.job import add_images_option, parser_of, read_json, run
from .portable.cells.canonical import folded
from .portable.cells.schema import Schema
from .scoring.scorer import Scorer


def columns_of(
    old: dict[str, Any], now: dict[str, Any], roles: dict[str, Any], before: CsvTable, today: CsvTable
) -> Columns:
    """From the schemas of the two datasets, and the `target`, `task`, `key`, `time` and `since`."""
    then, schema = Schema.of(old), Schema.of(now)
    kinds = {folded(name): kind for name, kind in schema.types.items()}
    offered = [name for name in then.features if today.has(name)]
    # Free text and pictures are new in every row, so they have no distribution to compare.
    known = [name for name in offered if name not in (*then.unused, *then.free_text, *then.images)]
    others = {*map(folded, [*known, *schema.unused, *schema.free_text, *schema.images, roles["key"] or ""])}
    dates = [name for name in offered if then.types[name] == kinds.get(folded(name)) == "date"]
    time = roles["time"] if roles["time"] and before.has(roles["time"]) and today.has(roles["time"]) else None
    return Columns(
        target=roles["target"],
        classes=roles["task"] == "classification",
        types=dict(then.types),
        offered=offered,
        used=[name for name in known if folded(name) in kinds and name != roles["key"]],
        added={name: schema.types[name] for name in schema.features if folded(name) not in others},
        dates=[time] if time and roles["dated"] and time not in dates else dates,
        time=time,
        since=roles["since"],
        images=tuple(name for name in then.images if name in schema.images),
    )


def model_in(folder: Path, schema: dict[str, Any], filled: dict[Any, Any]) -> Model:
    """Reads its rows as the gate's scoring job does. It is loaded when it is first asked."""
    load = lru_cache(lambda: Scorer(folder, schema))

    def predictions(rows: pd.DataFrame) -> pd.DataFrame:
        with tempfile.TemporaryDirectory() as scratch:
            rows.assign(**filled).to_csv(file := Path(scratch, "rows.csv"), index=False)
            return load().table_of_file(file)

    return predictions


def main() -> None:
    parser = parser_of(
        __doc__, "model", "old-train", "old-holdout", "old-schema", "train", "holdout", "schema"
    )
    parser.add_argument("--judged", type=Path, help="the model before its refit, if it was refitted")
    parser.add_argument("--roles", type=json.loads, required=True)
    add_images_option(parser)
    args = parser.parse_args()
    old, now = (read_json(file) for file in (args.old_schema, args.schema))
    before, today = CsvTable([args.old_train, args.old_holdout]), CsvTable([args.train, args.holdout])
    columns = columns_of(old, now, args.roles, before, today)
    # A feature that is dropped today gets its commonest value, in the new rows and in the old ones alike.
    absent = [name for name in old["features"] if not today.has(name)]
    filled = next(before.chunks(absent))[1].mode().iloc[0].to_dict() if absent else {}
    old.update({key: args.roles.get(key) for key in ("classes", "settled")})
    champion = model_in(args.model, old, filled)
    judged = model_in(args.judged, old, filled) if args.judged else champion
    samples = draw_samples(before, today, columns)
    found = measure(samples, columns, champion, judged)
    found.summary["filled"] = [name for name in absent if name not in old["unused"]]
    found.write(args.output)
    print(f"Checked {samples.counts['rows']} new rows.")


if __name__ == "__main__":
    run(main)
