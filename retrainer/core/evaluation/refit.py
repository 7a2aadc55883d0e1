"""With `split.time`, fits a challenger that has won again, on the training part and the holdout together."""

from dataclasses import dataclass

from retrainer.core.errors import JobError
from retrainer.core.evaluation.challenger import require_model
from retrainer.core.evaluation.comparisons import PairedPredictions
from retrainer.core.evaluation.gate import is_much_worse
from retrainer.core.evaluation.holdout import Predictions
from retrainer.core.evaluation.holdout_scoring import predict_holdout
from retrainer.core.evaluation.load_predictions import encode_predictions, holdout_of, load_scoring_outputs
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.code_snapshot import code_for
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import refit_request
from retrainer.core.records import Comparison, Lineage, Run, Work
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace
from retrainer.training.catalog.metrics import FALLBACK_METRIC, default_metric, metric_named


@dataclass(frozen=True)
class Refit:
    """A refitted model.

    Attributes:
        model: Its lineage, whose scores are those of the judged model.
        work: The job that fitted it.
        scoring: The job in which it predicted the holdout.
        disagreement: The refit beside the judged model, if it is much worse although it has seen the holdout.
        defeat: The same beside the champion, for a challenger that was behind before its refit.
    """

    model: Lineage
    work: Work
    scoring: Work
    disagreement: Comparison | None
    defeat: Comparison | None


def refit(
    workspace: Workspace,
    spec: Spec,
    judged: Lineage,
    training: Work,
    sweep: Work | None,
    rival: tuple[str, Lineage] | None,
    run: Run,
) -> Refit:
    """`judged` has been scored by its last job. `rival` is a champion that led, with its scoring job.

    Raises JobError if the refit fails or cannot predict.
    """
    jobs, data = workspace.jobs, judged.data
    workspace.resources.ensure_code(code_for(spec))
    work = wait_for_job(jobs, submit_or_attach(jobs, refit_request(judged, training, sweep), run), run)
    require_model(work.job)
    model = judged.refitted_in(work.job)
    scoring = predict_holdout(workspace, spec, training.request, model, data, run)

    holdout = holdout_of(workspace.resources, data, None, labels=rival[1].data.labels if rival else ())[0]

    def predictions(job: str, lineage: Lineage) -> Predictions:
        return encode_predictions(load_scoring_outputs(jobs, job, lineage).predictions, holdout.classes)

    outputs = load_scoring_outputs(jobs, scoring.job.name, model)
    ours = encode_predictions(outputs.predictions, holdout.classes)
    # A function of the user's own would need one more job.
    name = judged.metric if judged.function is None else default_metric(data.task, data.classes)
    metric = metric_named(name)
    metric = (
        metric_named(FALLBACK_METRIC) if metric.needs_probabilities and ours.probabilities is None else metric
    )

    def loss_to(job: str, lineage: Lineage) -> Comparison | None:
        pair = PairedPredictions(
            metric, holdout, ours, predictions(job, lineage), spec.promote.min_class_rows
        )
        if (found := pair.compare("The refit", 1 - spec.promote.confidence)) is None:
            raise JobError(
                f"The model of {model.source} gives no finite {metric.name}.", "Nothing was registered."
            )
        return found if is_much_worse(found, metric) else None

    model = model.model_copy(update={"jobs": (*model.jobs, scoring.job.name), "threshold": outputs.threshold})
    return Refit(model, work, scoring, loss_to(judged.jobs[-1], judged), loss_to(*rival) if rival else None)
