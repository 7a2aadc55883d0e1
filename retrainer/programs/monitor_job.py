"""Joins the prediction log with its labels, where both are stored."""

from __future__ import annotations

import argparse
import tempfile
from functools import cache, partial
from pathlib import Path
from typing import Any

from .common.errors import InputError, listed
from .common.files import SUMMARY_FILE
from .common.job import parser_of, read_json, run, write_json
from .dataset.read_options import Reading
from .monitoring.baseline import Baseline
from .monitoring.labels import NO_LABELS, Labels, TrainedRows, names_one_row, read_labels
from .monitoring.log_reader import SortedLog
from .monitoring.periods import measure_period
from .monitoring.rivals import labelled_rows, set_aside
from .reader.parts import Pinned


def labels_for(given: dict[str, Any], champion: Baseline, args: argparse.Namespace) -> Labels:
    schema = read_json(args.schema)
    if not champion.key:
        raise InputError(
            "No key joins a prediction to its label.", "Set monitor.key to a column that names a row."
        )
    if not names_one_row(args.holdout, champion.key, schema["features"]):
        raise InputError(
            f"Several rows of the training data share a value of {listed(champion.key)}, so it cannot join a "
            "prediction to its label.",
            "Set monitor.key to a column that names one row, or to a list such as [customer, month].",
        )
    # For a single file the name is empty.
    files = [Pinned(args.labels, frozenset([name])) if name else args.labels for name in given["labels"]]
    reading, classes = Reading(**given["reading"]), bool(champion.classes)
    return read_labels(
        files, reading, schema, given["target"], champion.key, classes=classes, weight=given.get("weight")
    )


def _for_rivals(
    given: dict[str, Any],
    args: argparse.Namespace,
    log: SortedLog,
    champion: Baseline,
    labels: Labels,
    periods: list[dict[str, Any]],
) -> list[dict[str, Any]]:
    # Where bad news comes first, the labels so far favour the gloomier model.
    starts = [e["start"] for e in periods if e["version"] == champion.version and not e.get("partial")]
    chunks = (each for start in starts for each in log.chunks(start, champion.version))
    rows = labelled_rows(chunks, champion, labels, given["time"])
    return [
        set_aside(rows, champion, labels, each, [args.seen[n] for n in each["seen"]], args.output)
        for each in given["rivals"]
    ]


def main() -> None:
    parser = parser_of(__doc__, "options", "schema", "holdout")
    for flag in ("--files", "--collected", "--labels"):
        parser.add_argument(flag, type=Path)
    parser.add_argument("--trained", type=Path, action="append", default=[], help="a version's training rows")
    parser.add_argument("--seen", type=Path, action="append", default=[], help="those of the compared models")
    args = parser.parse_args()
    # The files are those that the flow listed. More may have arrived since.
    given = read_json(args.options)
    baselines = {each["version"]: Baseline(**each) for each in given["baselines"]}
    try:
        labels, problem = labels_for(given, baselines[max(baselines)], args), ""
    except InputError as error:
        # The inputs can still be judged.
        labels, problem = NO_LABELS, str(error)
    parts = dict(zip(given.get("trained", ()), args.trained, strict=True))
    trained = cache(lambda version: TrainedRows.of(parts.get(version), baselines[version]))
    with tempfile.TemporaryDirectory() as scratch:
        log = SortedLog(Path(scratch), given["period"], given["time"])
        for place, name in given["log"]:
            log.add(getattr(args, place) / name)
        periods: list[dict[str, Any]] = [
            {"start": start, "version": version}
            | measure_period(
                partial(log.chunks, start, version), baselines[version], labels, trained(version)
            )
            for start, version in sorted(log.groups)
            if version in baselines
        ]
        rivals = (
            _for_rivals(given, args, log, baselines[max(baselines)], labels, periods)
            if "rivals" in given
            else []
        )
    summary = {
        "periods": periods,
        "rivals": rivals,
        "labels": len(labels.keys),
        "labels_problem": problem,
        **log.problems,
    }
    write_json(args.output / SUMMARY_FILE, summary)
    print(f"Measured {sum(each['predicted_rows'] for each in periods)} predictions.")


if __name__ == "__main__":
    run(main)
