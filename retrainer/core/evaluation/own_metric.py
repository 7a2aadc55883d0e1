"""Gives the gate a user's function as a metric. One job works out every score that the gate may ask for."""

import hashlib
import json
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from retrainer.core.evaluation.comparisons import slice_rows
from retrainer.core.evaluation.degradation import skill_between
from retrainer.core.evaluation.holdout import Array, Holdout, Predictions
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.code_snapshot import BUNDLED_PACKAGE, bundled_code
from retrainer.core.jobs.fingerprint import digest
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import placement
from retrainer.core.records import JobRequest, Run, Work
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace
from retrainer.training.catalog.metrics import Metric
from retrainer.training.catalog.objective import OwnMetric
from retrainer.training.catalog.weighted_rows import WeightedRows
from retrainer.training.common.files import SUMMARY_FILE

_COMMAND = (
    f"python -m {BUNDLED_PACKAGE}.metric_job "
    "--options=${{inputs.options}} --output=${{outputs.predictions}}"
)


@dataclass(frozen=True)
class OwnScores:
    """`metric` looks its scores up. `score` and `skill` are the first model's, on all the rows."""

    metric: Metric
    score: float
    skill: float
    work: Work


def score_with_function(
    workspace: Workspace,
    spec: Spec,
    training: JobRequest,
    function: OwnMetric,
    holdout: Holdout,
    models: Sequence[Predictions],
    run: Run,
) -> OwnScores:
    """The job runs where the training did. Raises JobError unless the first model gets a finite score."""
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
    workspace.resources.ensure_code(code := bundled_code())
    request = JobRequest(
        pipeline=spec.name,
        step="score",
        parts={"function": digest(asked), "environment": training.environment.version},
        code=code.version,
        command=_COMMAND,
        bundled=True,
        assets={"options": workspace.resources.keep_options(spec, asked)},
        environment=training.environment,
        environment_variables=training.environment_variables,
        compute=training.compute,
        **placement(spec, alone=True),
    )
    work = wait_for_job(workspace.jobs, submit_or_attach(workspace.jobs, request, run), run)
    with tempfile.TemporaryDirectory() as scratch:
        workspace.jobs.download(work.job.name, "predictions", Path(scratch))
        found = json.loads(Path(scratch, SUMMARY_FILE).read_bytes())
    known = {
        _key(holdout.at(rows).with_predictions(model.at(rows))): np.array(scores)
        for rows, each in zip(subsets, found["scores"], strict=True)
        for model, scores in zip(models, each, strict=True)
    }

    def formula(rows: WeightedRows) -> Array:
        return known.get(_key(rows), np.array([np.nan]))[: len(rows.weights)]

    task: Any = "classification" if holdout.classes else "regression"
    metric = Metric(function.name, task, function.goal, formula, best_constant="best_class", is_own=True)
    return OwnScores(
        metric, found["score"], skill_between(found["chance"], found["perfect"], found["score"]), work
    )


def _subsets(holdout: Holdout) -> list[Array]:
    """Each set of rows on which the gate may compare two models, by their numbers."""
    every = np.arange(len(holdout.truth))
    bases = [every] if holdout.new is None else [every, every[holdout.new]]
    sets = [*bases, *(each[rows] for each in bases for rows in slice_rows(holdout.at(each)).values())]
    return list({each.tobytes(): each for each in sets if len(each)}.values())


def _key(rows: WeightedRows) -> bytes:
    arrays = (rows.truth, rows.predicted, rows.probabilities, rows.row_weights)
    return hashlib.sha256(b"".join(each.tobytes() for each in arrays if each is not None)).digest()
