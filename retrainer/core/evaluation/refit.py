"""Fits a challenger that has won again, on the training part and the holdout together."""

from dataclasses import dataclass

from retrainer.core.errors import JobError
from retrainer.core.evaluation.challenger import require_model
from retrainer.core.evaluation.comparisons import PairedPredictions
from retrainer.core.evaluation.gate import is_much_worse
from retrainer.core.evaluation.holdout_scoring import predict_holdout
from retrainer.core.evaluation.load_predictions import encode_predictions, holdout_of, load_scoring_outputs
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.code_snapshot import code_for
from retrainer.core.jobs.objective import built_in_metric
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import refit_request
from retrainer.core.records import Lineage, Run, Work
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace
from retrainer.training.catalog.metrics import metric_named, usable_metric


@dataclass(frozen=True)
class Refit:
    """`model` has the judged model's scores. It is None if the refit is much worse on rows that it has seen.

    That finds a fit that went wrong. It is no evidence for the challenger.
    """

    model: Lineage | None
    work: Work
    scoring: Work


def refit(
    workspace: Workspace, spec: Spec, judged: Lineage, training: Work, sweep: Work | None, run: Run
) -> Refit:
    """`judged` has been scored by its last job. Raises JobError if the refit fails or cannot predict."""
    jobs, data = workspace.jobs, judged.data
    workspace.resources.ensure_code(code_for(spec))
    work = wait_for_job(jobs, submit_or_attach(jobs, refit_request(judged, training, sweep), run), run)
    require_model(work.job)
    model = judged.refitted_in(work.job)
    scoring = predict_holdout(workspace, spec, training.request, model, run, importance=False)
    outputs = (
        load_scoring_outputs(jobs, scoring.job.name, model),
        load_scoring_outputs(jobs, judged.jobs[-1], judged),
    )
    holdout = holdout_of(workspace.resources, data)
    ours, theirs = (encode_predictions(each.predictions, holdout.classes) for each in outputs)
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
