"""In time order, the job that fits a winning challenger again, on the training part and the holdout."""

from dataclasses import replace
from typing import Any

from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds import score
from retrainer.core.jobs.kinds.ensemble import with_fixed_weights
from retrainer.core.jobs.kinds.score import scoring_request
from retrainer.core.jobs.kinds.sweep import refitting_request
from retrainer.core.jobs.kinds.train import OBJECTIVE_SETTING
from retrainer.core.records import (
    JobRequest,
    Lineage,
    Work,
)
from retrainer.core.spec import Spec
from retrainer.programs.common.files import TRAIN_FILE
from retrainer.programs.metrics.objective import unpack_objective

# A fit that went wrong shows in this many series, and a forecast of each may be slow.
_CHECKED_SERIES = 20


def refit_request(judged: Lineage, training: Work, sweep: Work | None) -> JobRequest:
    """What trained the judged model, on the training part and the holdout together."""
    request = training.request
    if sweep and sweep.ensemble and judged.ensemble:
        request = with_fixed_weights(sweep.ensemble.request, judged.ensemble)
    elif sweep and (trial := next((each for each in sweep.job.trials if each.name == judged.source), None)):
        request = refitting_request(sweep.request, trial.inputs, request.environment)
    # A script that is given a folder may look for the training part's name in it.
    rows = judged.data.asset("refit").model_copy(update={"called": "" if request.bundled else TRAIN_FILE})
    changes: dict[str, Any] = {"assets": request.assets | {"data": rows}}
    if judged.threshold is not None and (word := request.settings.get(OBJECTIVE_SETTING)):
        # The refit's own validation rows are the holdout.
        objective = replace(unpack_objective(word), threshold=judged.threshold)
        changes["settings"] = request.settings | {OBJECTIVE_SETTING: objective.packed()}
    return request.model_copy(
        update=changes | {"step": "refit", "parts": request.parts | {"refit_of": judged.source}}
    )


def request(context: RunContext) -> JobRequest | None:
    if not _may_follow(context):
        return None
    return refit_request(score.challenger_of(context), context.training, context.sweep)


def scoring(context: RunContext) -> JobRequest | None:
    """The refit predicts the holdout, which shows a fit that went wrong."""
    if not _may_follow(context) or (done := context.result("refit")) is None:
        return None
    model = score.challenger_of(context).refitted_in(done.job)
    return refit_scoring_request(context.spec, done.request, model)


def refit_scoring_request(spec: Spec, training: JobRequest, model: Lineage) -> JobRequest:
    return scoring_request(spec, training, model, importance=False, series=_CHECKED_SERIES)


def _may_follow(context: RunContext) -> bool:
    is_timed = context.dataset is None or context.dataset.refit_until is not None
    return is_timed and score.registered_as(context) is None
