"""With `split.time`, fits a challenger that has won again, on the training part and the holdout together."""

from dataclasses import dataclass

from retrainer.core.errors import JobError
from retrainer.core.evaluation.challenger import require_model
from retrainer.core.evaluation.comparisons import PairedPredictions
from retrainer.core.evaluation.gate import is_much_worse
from retrainer.core.evaluation.holdout_scoring import predict_holdout
from retrainer.core.evaluation.load_predictions import encode_predictions, holdout_of, load_scoring_outputs
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.code_snapshot import code_for
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import refit_request
from retrainer.core.records import Comparison, Lineage, Run, Work
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace
from retrainer.training.catalog.metrics import FALLBACK_METRIC, metric_named


@dataclass(frozen=True)
class Refit:
    """A refitted model.

    Attributes:
        model: Its lineage, whose scores are those of the judged model.
        work: The job that fitted it.
        scoring: The job in which it predicted the holdout.
        disagreement: The two models on the holdout, if the refit is much worse there.
    """

    model: Lineage
    work: Work
    scoring: Work
    disagreement: Comparison | None


def refit(
    workspace: Workspace, spec: Spec, judged: Lineage, training: Work, sweep: Work | None, run: Run
) -> Refit:
    """`judged` has been scored by its last job. Raises JobError if the refit fails or cannot predict."""
    jobs, data = workspace.jobs, judged.data
    workspace.resources.ensure_code(code_for(spec))
    work = wait_for_job(jobs, submit_or_attach(jobs, refit_request(judged, training, sweep), run), run)
    require_model(work.job)
    model = judged.refitted_in(work.job)
    scoring = predict_holdout(workspace, spec, training.request, model, data, run)

    holdout = holdout_of(workspace.resources, data, None)[0]
    ours, theirs = (
        encode_predictions(load_scoring_outputs(jobs, job, each).predictions, holdout.classes)
        for job, each in ((scoring.job.name, model), (judged.jobs[-1], judged))
    )
    metric = metric_named(judged.metric)
    if metric.needs_probabilities and ours.probabilities is None:
        metric = metric_named(FALLBACK_METRIC)
    pair = PairedPredictions(metric, holdout, ours, theirs, spec.promote.min_class_rows)
    found = pair.compare("The refit, against the judged model", 1 - spec.promote.confidence)
    if found is None:
        raise JobError(
            f"The model of job {work.job.name} gives no finite {metric.name}.", "Nothing was registered."
        )
    model = model.model_copy(update={"jobs": (*model.jobs, scoring.job.name)})
    return Refit(model, work, scoring, found if is_much_worse(found, metric) else None)
