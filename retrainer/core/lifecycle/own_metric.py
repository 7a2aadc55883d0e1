"""Gives the gate a user's function as a metric. One job works out every score that the gate may ask for."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from retrainer.core.gate.comparisons import slice_rows
from retrainer.core.gate.degradation import skill_between
from retrainer.core.gate.holdout import Array, Holdout, Predictions
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.metric import metric_request
from retrainer.core.jobs.running import run_job
from retrainer.core.workspace.protocols import summary_of_job
from retrainer.programs.metrics.objective import OwnMetric
from retrainer.programs.metrics.table import Metric
from retrainer.programs.metrics.weighted_rows import WeightedRows


@dataclass(frozen=True)
class OwnScores:
    """`metric` looks its scores up. `score` and `skill` are the first model's, on all the rows."""

    metric: Metric
    score: float
    skill: float


def score_with_function(
    context: RunContext, function: OwnMetric, holdout: Holdout, models: Sequence[Predictions]
) -> OwnScores:
    """Raises JobError unless the first model gets a finite score."""
    subsets = _subsets(holdout)
    asked = json.dumps(
        {
            "function": asdict(function),
            **{name: getattr(holdout, name) for name in ("truth", "classes", "positive", "weights")},
            "groups": holdout.resampled_by,
            "models": [vars(each) for each in models],
            "subsets": subsets,
        },
        default=np.ndarray.tolist,
    )
    found = summary_of_job(context.workspace.jobs, run_job(context, metric_request(context, asked)).job.name)
    known = {
        _key(holdout.at(rows).with_predictions(model.at(rows))): np.array(scores)
        for rows, each in zip(subsets, found["scores"], strict=True)
        for model, scores in zip(models, each, strict=True)
    }

    def formula(rows: WeightedRows) -> Array:
        return known.get(_key(rows), np.array([np.nan]))[: len(rows.weights)]

    task: Any = "classification" if holdout.classes else "regression"
    metric = Metric(function.name, task, function.goal, formula, best_constant="best_class", is_own=True)
    return OwnScores(metric, found["score"], skill_between(found["chance"], found["perfect"], found["score"]))


def _subsets(holdout: Holdout) -> list[Array]:
    """Each set of rows on which the gate may compare two models, by their numbers."""
    every = np.arange(len(holdout.truth))
    bases = [every] if holdout.new is None else [every, every[holdout.new]]
    sets = [*bases, *(each[rows] for each in bases for rows in slice_rows(holdout.at(each)).values())]
    return list({each.tobytes(): each for each in sets if len(each)}.values())


def _key(rows: WeightedRows) -> bytes:
    arrays = (rows.truth, rows.predicted, rows.probabilities, rows.row_weights)
    return hashlib.sha256(b"".join(each.tobytes() for each in arrays if each is not None)).digest()
