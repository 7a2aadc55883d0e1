"""Scores predictions of the holdout with a user's function, on each set of rows that the gate asks about."""

from __future__ import annotations

from typing import Any

import numpy as np

from .common.files import SUMMARY_FILE
from .common.job import parser_of, read_json, run, write_json
from .metrics.own_metric import MetricFunction
from .metrics.weighted_rows import WeightedRows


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
    args = parser_of(__doc__, "options").parse_args()
    found = answer(read_json(args.options))
    write_json(args.output / SUMMARY_FILE, found)
    print(f"The function gives {found['score']:.6g}.")


if __name__ == "__main__":
    run(main)
