"""The kinds of job, in the order of a run. The flow, the backtest, `plan` and the budget all read this."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from retrainer.core.base.events import LifecycleStep
from retrainer.core.jobs.context import NotYetKnownError, RunContext
from retrainer.core.jobs.kinds import check, ensemble, features, metric, refit, score, sweep, train
from retrainer.core.records import JobRequest, Work
from retrainer.core.records.jobs import JOB_FILE, PIPELINE_STEP
from retrainer.core.spec import Spec


@dataclass(frozen=True)
class JobKind:
    """One kind of job. Its code is a file in `kinds/`.

    Attributes:
        name: What its jobs are named and listed by. A colon marks one more use of the kind before it.
        step: The step of a run that pays for it. None for a job that is no part of a run.
        applies: Whether a run of this spec may start one.
        request: What this run asks for. None if it needs no such job.
        why: What `plan` says of a new one.
        on_demand: Its step starts it in the middle of a decision. Any other is started by `run_step`.
        before: Is given the request, before the job is started or found.
        accept: Is given the completed job, and raises if the run cannot go on with that.
        without_it: What the run says if the job fails and it goes on. Empty if that ends the run.
        in_time_order: It applies only to rows that are split by time.
        output: The folder that it writes. One that writes a `model` takes every node of the spec. This and
            the next three hold for every use of a kind.
        runs_a_model: Its environment is an earlier job's, and may have to be built again.
        deterministic: The same request gives the same result, so force only lifts the cap on failures.
        names_changes: A new one is explained by what has changed since the last.
    """

    name: str
    step: LifecycleStep | None = None
    applies: Callable[[Spec], object] = lambda spec: False
    request: Callable[[RunContext], JobRequest | None] = lambda context: None
    why: str = ""
    on_demand: bool = False
    before: Callable[[RunContext, JobRequest], None] = lambda context, request: None
    accept: Callable[[RunContext, Work], None] = lambda context, work: None
    without_it: str = ""
    in_time_order: bool = False
    output: Literal["model", "predictions", "parts"] | None = "predictions"
    runs_a_model: bool = False
    deterministic: bool = False
    names_changes: bool = False

    @property
    def listed_as(self) -> str:
        return self.name.partition(":")[0]


def _only_if_it_loses(context: RunContext) -> None:
    if "score" not in context.completed and not score.registered_as(context):
        raise NotYetKnownError


JOB_KINDS = {
    each.name: each
    for each in (
        JobKind(
            "prepare",
            LifecycleStep.REGISTER_DATA,
            lambda spec: spec.data.target is not None and not spec.data.is_local,
            why="a job must read and split this data in Azure",
            on_demand=True,
            output="parts",
            deterministic=True,
            names_changes=True,
        ),
        JobKind(
            "check",
            LifecycleStep.REGISTER_DATA,
            lambda spec: spec.checks_new_rows,
            check.request,
            "the champion has not seen this data",
            on_demand=True,
            runs_a_model=True,
            deterministic=True,
        ),
        JobKind(
            "features",
            LifecycleStep.SUBMIT_TRAINING,
            lambda spec: spec.data.features or spec.train.prepare,
            features.request,
            "the code that makes the features has not met this data",
            accept=features.accept,
        ),
        JobKind(
            "train",
            LifecycleStep.SUBMIT_TRAINING,
            lambda spec: True,
            train.request,
            accept=train.accept,
            output="model",
            names_changes=True,
        ),
        JobKind(
            "score:before sweep",
            LifecycleStep.RUN_SWEEP,
            lambda spec: spec.sweep and not spec.train.bundled and spec.data.target is not None,
            score.before_sweep,
            "the training job's model is tried before any trial",
            accept=score.accept_before_sweep,
        ),
        JobKind(
            "sweep",
            LifecycleStep.RUN_SWEEP,
            lambda spec: spec.sweep,
            sweep.request,
            before=sweep.advise,
            accept=sweep.accept,
            output="model",
            names_changes=True,
        ),
        JobKind(
            "ensemble",
            LifecycleStep.RUN_SWEEP,
            lambda spec: spec.ensembles,
            ensemble.request,
            "it weights the best trials",
            without_it="There is no ensemble, so the best trial stands.",
            output="model",
        ),
        JobKind(
            "score",
            LifecycleStep.GATE,
            lambda spec: spec.data.target is not None,
            score.of_challenger,
            "the challenger must meet the holdout",
            on_demand=True,
            runs_a_model=True,
        ),
        JobKind(
            "score:rival",
            LifecycleStep.GATE,
            lambda spec: spec.data.target is not None,
            score.of_rival,
            "this holdout is new to the model",
            on_demand=True,
        ),
        JobKind(
            "score:function",
            LifecycleStep.GATE,
            lambda spec: spec.promote.function,
            metric.request,
            "the function scores the models, unless a job has done so with the same function and predictions",
            on_demand=True,
        ),
        JobKind(
            "train:baseline",
            LifecycleStep.GATE,
            lambda spec: spec.forecasting,
            _only_if_it_loses,
            "only if the challenger loses to seasonal naive",
            on_demand=True,
        ),
        JobKind(
            "score:baseline",
            LifecycleStep.GATE,
            lambda spec: spec.forecasting,
            _only_if_it_loses,
            "only if the challenger loses to seasonal naive",
            on_demand=True,
        ),
        JobKind(
            "refit",
            LifecycleStep.GATE,
            lambda spec: spec.refits,
            refit.request,
            "only if the challenger wins",
            on_demand=True,
            output="model",
            in_time_order=True,
        ),
        JobKind(
            "score:refit",
            LifecycleStep.GATE,
            lambda spec: spec.refits,
            refit.scoring,
            "only if the challenger wins",
            on_demand=True,
            in_time_order=True,
        ),
        JobKind("monitor"),
        JobKind("batch"),
        JobKind(JOB_FILE, output=None),
        JobKind(PIPELINE_STEP, output=None),
    )
}


def kinds_of_a_run(spec: Spec, *, timed: bool = True) -> list[JobKind]:
    """Each that a run of the spec may start, if its rows are `timed` or not."""
    return [each for each in JOB_KINDS.values() if each.applies(spec) and (timed or not each.in_time_order)]


def saves_model(kind: str) -> bool:
    return JOB_KINDS[kind].output == "model"
