"""Has the challenger, its rival and its refit predict the same holdout, each in a job of its own."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from retrainer.core.errors import BuildError, JobError, RetrainerError
from retrainer.core.gate.comparisons import PairedPredictions
from retrainer.core.gate.holdout import Holdout, Predictions
from retrainer.core.gate.load_predictions import (
    ScoringOutputs,
    constant_predictions,
    encode_predictions,
    holdout_of,
    load_scoring_outputs,
    new_since,
    unseen_by,
)
from retrainer.core.gate.objective import built_in_metric, own_metric
from retrainer.core.gate.rivals import Rival
from retrainer.core.gate.rules import is_much_worse
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.refit import refit_request, refit_scoring_request
from retrainer.core.jobs.kinds.score import rival_request, scoring_request
from retrainer.core.jobs.kinds.train import require_model
from retrainer.core.jobs.running import run_job
from retrainer.core.lifecycle.own_metric import score_with_function
from retrainer.core.records import JobRequest, Lineage, Work
from retrainer.core.records.jobs import gain
from retrainer.programs.common.errors import ERROR_PREFIX
from retrainer.programs.metrics.table import Metric, metric_named, usable_metric


@dataclass(frozen=True)
class ScoredHoldout:
    """What the scoring jobs found.

    Attributes:
        holdout: The held-out rows that neither model trained on.
        ours: The challenger's predictions of those rows.
        theirs: The rival's. None if it is `incomparable`.
        incomparable: Why the rival cannot be judged.
        challenger: Its lineage, with its scores on the whole holdout.
        outputs: All that the challenger's job wrote.
        jobs: The scoring jobs, the challenger's first.
    """

    holdout: Holdout
    ours: Predictions
    theirs: Predictions | None
    incomparable: str | None
    challenger: Lineage
    outputs: ScoringOutputs
    jobs: tuple[Work, ...]


def score_holdout(context: RunContext, challenger: Lineage, rival: Rival) -> ScoredHoldout:
    """Raises if the challenger cannot score the holdout. A champion that cannot is incomparable."""
    workspace, spec, data, earlier = context.workspace, context.spec, challenger.data, len(context.asked)

    def score(model: Lineage, request: JobRequest) -> ScoringOutputs:
        return load_scoring_outputs(workspace.jobs, run_job(context, request).job.name, model)

    outputs = score(challenger, scoring_request(spec, context.training.request, challenger))
    why = rival.incomparable
    holdout = holdout_of(workspace.resources, data, rival.model.data.labels if rival.model else ())
    new = new_since(workspace.resources, data, rival.model.data) if rival.model else None
    holdout = replace(outputs.completed(holdout), new=new)
    ours = encode_predictions(outputs.predictions, holdout.classes)
    learned = outputs.learned(holdout)
    theirs = None
    if rival.version is None:
        metric = built_in_metric(spec, data)
        theirs = holdout.seasonal_naive(ours) if data.series else constant_predictions(data, holdout, metric)
    if rival.model:
        try:
            found = score(rival.model, rival_request(context, rival))
        except (JobError, BuildError) as error:
            if context.was_prevented:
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
        own = score_with_function(context, function, holdout, [ours, *rivals])
        holdout = replace(holdout, own=own.metric)
        learned["holdout"] |= {function.name: own.score}
        theirs = max(rivals, key=partial(_merit, holdout, own.metric), default=None)
        learned["skill"] = own.skill if math.isfinite(own.skill) else None
    jobs = (*challenger.jobs, context.asked[earlier].job.name)
    scored = challenger.model_copy(update=learned | {"function": function, "jobs": jobs})
    return ScoredHoldout(holdout, ours, theirs, why, scored, outputs, tuple(context.asked[earlier:]))


def _constants(holdout: Holdout, usual: Predictions) -> list[Predictions]:
    """Of two classes, either may be the better one to give every row."""
    return [usual, replace(usual, predicted=1 - usual.predicted)] if len(holdout.classes) == 2 else [usual]


def _merit(holdout: Holdout, metric: Metric, predictions: Predictions) -> float:
    found = gain(holdout.score(metric, predictions), 0, metric.goal)
    return found if math.isfinite(found) else -math.inf


def _last_line(error: RetrainerError) -> str:
    return (error.log.splitlines() or [error.cause])[-1].removeprefix(ERROR_PREFIX)[:300]


@dataclass(frozen=True)
class Refit:
    """`model` has the judged model's scores. It is None if the refit is much worse on rows that it has seen.

    That finds a fit that went wrong. It is no evidence for the challenger.
    """

    model: Lineage | None
    work: Work
    scoring: Work


def refit(context: RunContext, judged: Lineage) -> Refit:
    """`judged` has been scored by its last job. Raises JobError if the refit fails or cannot predict."""
    workspace, spec, jobs, data = context.workspace, context.spec, context.workspace.jobs, judged.data
    work = run_job(context, refit_request(judged, context.training, context.sweep))
    require_model(work.job)
    model = judged.refitted_in(work.job)
    scoring = run_job(context, refit_scoring_request(spec, context.training.request, model))
    outputs = (
        load_scoring_outputs(jobs, scoring.job.name, model),
        load_scoring_outputs(jobs, judged.jobs[-1], judged),
    )
    holdout = outputs[1].completed(holdout_of(workspace.resources, data))
    ours, theirs = (encode_predictions(each.predictions, holdout.classes) for each in outputs)
    if data.series:
        holdout, ours, theirs = (
            holdout.at(asked := np.isfinite(ours.predicted)),
            ours.at(asked),
            theirs.at(asked),
        )
    metric = usable_metric(
        metric_named(built_in_metric(spec, data)), ours.probabilities, theirs.probabilities
    )
    pair = PairedPredictions(metric, holdout, ours, theirs, spec.promote.min_class_rows)
    if (found := pair.compare("The refit", 1 - spec.promote.confidence)) is None:
        raise JobError(
            f"The model of {model.source} gives no finite {metric.name}.", "Nothing was registered."
        )
    model = model.model_copy(
        update={"jobs": (*model.jobs, scoring.job.name), "threshold": outputs[0].threshold}
    )
    return Refit(None if is_much_worse(found, metric.name) else model, work, scoring)
