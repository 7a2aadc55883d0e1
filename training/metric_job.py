"""Scores predictions of the holdout with a user's function, on each set of rows that the gate asks about."""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from .catalog.own_metric import MetricFunction
from .catalog.weighted_rows import WeightedRows
from .common.errors import exit_code_of
from .common.files import SUMMARY_FILE


def rows_of(asked: dict[str, Any], model: dict[str, Any], chosen: Any) -> WeightedRows:
    def at(values: Any) -> Any:
        return None if values is None else np.asarray(values)[chosen]

    return WeightedRows(
        at(asked["truth"]),
        at(model["predicted"]),
        at(model["probabilities"]),
        len(asked["classes"]),
        positive=asked["positive"],
        row_weights=at(asked["weights"]),
    )


def answer(asked: dict[str, Any]) -> dict[str, Any]:
    """For each set of rows and each model: its score, and then its score on each resample."""
    own, models, every = MetricFunction(**asked["function"]), asked["models"], np.arange(len(asked["truth"]))
    whole = rows_of(asked, models[0], every)
    score, metric = own.score(whole, asked["classes"]), own.metric(asked["classes"])
    groups, scores = np.asarray(asked["groups"]), []
    for chosen in asked["subsets"]:
        resampled = (rows_of(asked, each, chosen).resampled(groups[chosen]) for each in models)
        scores.append([each.scores(metric).tolist() for each in resampled])
    ends = (float(each.scores(metric)[0]) for each in (whole.with_best_constant(metric), whole.perfect()))
    return {"score": score, "scores": scores, **dict(zip(("chance", "perfect"), ends, strict=True))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--options", "--output"):
        parser.add_argument(flag, type=Path, required=True)
    args = parser.parse_args()
    found = answer(json.loads(args.options.read_bytes()))
    args.output.mkdir(parents=True, exist_ok=True)
    (args.output / SUMMARY_FILE).write_text(json.dumps(found), encoding="utf-8")
    print(f"The function gives {found['score']:.6g}.")


if __name__ == "__main__":
    sys.exit(exit_code_of(main))
