"""Has the challenger and the champion predict the same holdout, each in a job in its own environment."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from retrainer.core.errors import BuildError, JobError, RetrainerError
from retrainer.core.evaluation.challenger import gain
from retrainer.core.evaluation.holdout import Holdout, Predictions
from retrainer.core.evaluation.load_predictions import (
    ScoringOutputs,
    constant_predictions,
    encode_predictions,
    holdout_of,
    load_scoring_outputs,
    new_since,
    unseen_by,
)
from retrainer.core.evaluation.own_metric import score_with_function
from retrainer.core.evaluation.rivals import Rival
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.code_snapshot import bundled_code
from retrainer.core.jobs.objective import built_in_metric, own_metric
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import scoring_request
from retrainer.core.records import Dataset, JobRequest, Lineage, Run, Work
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace
from retrainer.training.catalog.metrics import Metric
from retrainer.training.common.errors import ERROR_PREFIX


@dataclass(frozen=True)
class ScoredHoldout:
    """What the scoring jobs found.

    Attributes:
        holdout: The held-out rows that neither model trained on.
        ours: The challenger's predictions of those rows.
        theirs: The rival's. None if it is `incomparable`.
        incomparable: Why the rival cannot be judged.
        challenger: Its lineage, with its scores on the whole holdout.
        importance: The challenger's permutation importance, as its job wrote it.
        jobs: The scoring jobs, the challenger's first.
    """

    holdout: Holdout
    ours: Predictions
    theirs: Predictions | None
    incomparable: str | None
    challenger: Lineage
    importance: dict[str, Any]
    jobs: tuple[Work, ...]


def score_holdout(
    workspace: Workspace, spec: Spec, training: JobRequest, challenger: Lineage, rival: Rival, run: Run
) -> ScoredHoldout:
    """Raises if the challenger cannot score the holdout. A champion that cannot is incomparable."""
    data, scoring = challenger.data, list[Work]()

    def score(model: Lineage, **options: Any) -> ScoringOutputs:
        scoring.append(_submit(workspace, spec, training, model, data, run, options))
        try:
            scoring[-1] = wait_for_job(workspace.jobs, scoring[-1], run)
        except JobError:
            failed = workspace.jobs.get(scoring[-1].job.name) or scoring[-1].job
            scoring[-1] = scoring[-1].model_copy(update={"job": failed})
            raise
        return load_scoring_outputs(workspace.jobs, scoring[-1].job.name, model)

    outputs, why = score(challenger), rival.incomparable
    holdout = holdout_of(workspace.resources, data, rival.model.data.labels if rival.model else ())
    new = new_since(workspace.resources, data, rival.model.data) if rival.model else None
    holdout = replace(holdout, slices=outputs.slices, new=new)
    ours = encode_predictions(outputs.predictions, holdout.classes)
    scores, skill = holdout.all_scores(ours), None
    theirs = None if rival.version else constant_predictions(data, holdout, built_in_metric(spec, data))
    if rival.model:
        try:
            found = score(rival.model, importance=False, matching=rival.matching)
        except (JobError, BuildError) as error:
            if scoring[-1].job.was_prevented:
                raise
            why = f"that could not score today's holdout: {_last_line(error).rstrip('.')}"
        else:
            unseen = np.array(found.unseen or unseen_by(workspace.resources, data, rival.model))
            # A score needs two classes, or two values.
            if len(np.unique(holdout.truth[unseen])) < 2:
                why = "that has seen the rows that this split holds out, and only new rows can settle it"
            else:
                theirs = encode_predictions(found.predictions, holdout.classes).at(unseen)
                holdout, ours = holdout.at(unseen), ours.at(unseen)
    if function := own_metric(spec):
        rivals = [] if theirs is None else [theirs] if rival.version else _constants(holdout, theirs)
        own = score_with_function(workspace, spec, training, function, holdout, [ours, *rivals], run)
        holdout, scores = replace(holdout, own=own.metric), scores | {function.name: own.score}
        theirs = max(rivals, key=partial(_merit, holdout, own.metric), default=None)
        skill = own.skill if math.isfinite(own.skill) else None
        scoring.append(own.work)
    learned = {"holdout": scores, "threshold": outputs.threshold, "classes": outputs.classes, "skill": skill}
    jobs = (*challenger.jobs, scoring[0].job.name)
    scored = challenger.model_copy(update=learned | {"function": function, "jobs": jobs})
    return ScoredHoldout(holdout, ours, theirs, why, scored, outputs.importance, tuple(scoring))


def _constants(holdout: Holdout, usual: Predictions) -> list[Predictions]:
    """Of two classes, either may be the better one to give every row."""
    return [usual, replace(usual, predicted=1 - usual.predicted)] if len(holdout.classes) == 2 else [usual]


def _merit(holdout: Holdout, metric: Metric, predictions: Predictions) -> float:
    found = gain(holdout.score(metric, predictions), 0, metric.goal)
    return found if math.isfinite(found) else -math.inf


def predict_holdout(
    workspace: Workspace, spec: Spec, training: JobRequest, model: Lineage, run: Run, **options: Any
) -> Work:
    """The completed job in which one model has predicted its own data's holdout."""
    work = _submit(workspace, spec, training, model, model.data, run, options)
    return wait_for_job(workspace.jobs, work, run)


def _submit(
    workspace: Workspace, spec: Spec, like: JobRequest, model: Lineage, data: Dataset, run: Run, options: Any
) -> Work:
    workspace.resources.ensure_code(code := bundled_code())
    environment = workspace.resources.restore_environment(model.environment)
    request = scoring_request(spec, like, model, data, code.version, environment, **options)
    return submit_or_attach(workspace.jobs, request, run)


def _last_line(error: RetrainerError) -> str:
    return (error.log.splitlines() or [error.cause])[-1].removeprefix(ERROR_PREFIX)[:300]
