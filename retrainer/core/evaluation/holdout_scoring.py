"""Has the challenger and the champion predict the same holdout, each in a job in its own environment."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from retrainer.core.errors import BuildError, JobError, RetrainerError
from retrainer.core.evaluation.bootstrap import all_scores, point_score
from retrainer.core.evaluation.challenger import gain
from retrainer.core.evaluation.comparability import why_incomparable
from retrainer.core.evaluation.decision import Rival
from retrainer.core.evaluation.holdout import Holdout, Predictions
from retrainer.core.evaluation.load_predictions import (
    ScoringOutputs,
    constant_predictions,
    encode_predictions,
    holdout_of,
    load_scoring_outputs,
)
from retrainer.core.evaluation.own_metric import score_with_function
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.code_snapshot import bundled_code
from retrainer.core.jobs.objective import built_in_metric, own_metric
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import scoring_request
from retrainer.core.records import Dataset, JobRequest, Lineage, ModelVersion, Run, Work
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace
from retrainer.training.catalog.metrics import Metric
from retrainer.training.common.errors import ERROR_PREFIX


@dataclass(frozen=True)
class ScoredHoldout:
    """What the scoring jobs found.

    Attributes:
        holdout: The held-out rows that neither model trained on.
        challenger: The challenger's predictions of those rows.
        rival: The champion or a constant, with its predictions or the reason why it has none.
        scores: Every metric of the challenger, on the whole holdout.
        importance: The challenger's permutation importance, as its job wrote it.
        jobs: The scoring jobs, the challenger's first.
        defending: The champion's lineage, if this holdout is a fair test of it.
        threshold: The one that the challenger holds, if any.
        skill: The challenger's, on a function of the user's own.
        classes: The class of each of the challenger's codes, if it does not name its classes.
    """

    holdout: Holdout
    challenger: Predictions
    rival: Rival
    scores: dict[str, float]
    importance: dict[str, Any]
    jobs: tuple[Work, ...]
    defending: Lineage | None
    threshold: float | None
    skill: float | None
    classes: tuple[str, ...] | None


def score_holdout(
    workspace: Workspace,
    spec: Spec,
    data: Dataset,
    training: JobRequest,
    challenger: Lineage,
    champion: ModelVersion | None,
    run: Run,
) -> ScoredHoldout:
    """Raises if the challenger cannot score the holdout. A champion that cannot is incomparable."""
    scoring: list[Work] = []

    def score(model: Lineage) -> ScoringOutputs:
        scoring.append(_submit(workspace, spec, training, model, data, run, importance=model is challenger))
        try:
            scoring[-1] = wait_for_job(workspace.jobs, scoring[-1], run)
        except JobError:
            failed = workspace.jobs.get(scoring[-1].job.name) or scoring[-1].job
            scoring[-1] = scoring[-1].model_copy(update={"job": failed})
            raise
        return load_scoring_outputs(workspace.jobs, scoring[-1].job.name, model)

    outputs = score(challenger)
    why = why_incomparable(champion, data) if champion else None
    defending = champion.lineage if champion and not why else None
    earlier = (defending.data, defending.drifted_from) if defending else (None, None)
    holdout, unseen = holdout_of(workspace.resources, data, *earlier)
    holdout = replace(holdout, slices=outputs.slices)
    ours = encode_predictions(outputs.predictions, holdout.classes)
    scores = all_scores(holdout, ours)
    theirs = None if champion else constant_predictions(data, holdout, built_in_metric(spec, data))
    if defending and not unseen.any():
        why = "it was trained on every row of the holdout, or on later ones"
    elif defending:
        try:
            theirs = encode_predictions(score(defending.judged).predictions, holdout.classes).at(unseen)
            holdout, ours = holdout.at(unseen), ours.at(unseen)
        except (JobError, BuildError) as error:
            if scoring[-1].job.was_prevented:
                raise
            why = f"it could not score today's holdout ({_last_line(error)})"
    skill = None
    if function := own_metric(spec):
        rivals = [] if theirs is None else [theirs] if champion else _constants(holdout, theirs)
        own = score_with_function(workspace, spec, training, function, holdout, [ours, *rivals], run)
        holdout, scores, skill = (
            replace(holdout, own=own.metric),
            scores | {function.name: own.score},
            own.skill,
        )
        theirs = max(rivals, key=partial(_merit, holdout, own.metric), default=None)
        scoring.append(own.work)
    rival = Rival(champion.version if champion else None, theirs, why)
    skill = skill if skill is None or math.isfinite(skill) else None
    return ScoredHoldout(
        holdout,
        ours,
        rival,
        scores,
        outputs.importance,
        tuple(scoring),
        defending,
        outputs.threshold,
        skill,
        outputs.classes,
    )


def _constants(holdout: Holdout, usual: Predictions) -> list[Predictions]:
    """Of two classes, either may be the better one to give every row."""
    return [usual, replace(usual, predicted=1 - usual.predicted)] if len(holdout.classes) == 2 else [usual]


def _merit(holdout: Holdout, metric: Metric, predictions: Predictions) -> float:
    found = gain(point_score(metric.name, holdout, predictions), 0, metric.goal)
    return found if math.isfinite(found) else -math.inf


def predict_holdout(
    workspace: Workspace, spec: Spec, training: JobRequest, model: Lineage, data: Dataset, run: Run
) -> Work:
    """The completed job in which one model has predicted the holdout."""
    return wait_for_job(workspace.jobs, _submit(workspace, spec, training, model, data, run), run)


def _submit(
    workspace: Workspace,
    spec: Spec,
    training: JobRequest,
    model: Lineage,
    data: Dataset,
    run: Run,
    *,
    importance: bool = True,
) -> Work:
    workspace.resources.ensure_code(code := bundled_code())
    environment = workspace.resources.restore_environment(model.environment)
    request = scoring_request(spec, training, model, data, code.version, environment, importance=importance)
    return submit_or_attach(workspace.jobs, request, run)


def _last_line(error: RetrainerError) -> str:
    return (error.log.splitlines() or [error.cause])[-1].removeprefix(ERROR_PREFIX)[:300]
