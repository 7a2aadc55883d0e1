"""A sweep: the training job's request, repeated over a search space."""

from collections.abc import Mapping

from retrainer.core.base.events import Note, emit
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds import train
from retrainer.core.jobs.kinds.train import training_command
from retrainer.core.jobs.requests import is_due
from retrainer.core.jobs.sweeps.auto import champions_inputs, compile_auto_sweep, with_warm_start
from retrainer.core.jobs.sweeps.mistakes import warn_of_idle_policy
from retrainer.core.jobs.sweeps.request import sweep_for
from retrainer.core.records import (
    Dataset,
    Environment,
    JobRequest,
    Work,
)
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.base import Scalar
from retrainer.programs.training.catalog.candidates import CANDIDATE, pack_inputs
from retrainer.programs.training.catalog.hyperparameters import CONSTRAINTS

# Marks a sweep whose trials keep their out-of-fold predictions.
KEEP_SETTING = "keep_answers"


def sweep_request(
    spec: Spec, data: Dataset, training: JobRequest, warm: Mapping[str, Scalar] | None = None
) -> JobRequest:
    """The training job's request, repeated over the search space. An auto sweep tries `warm` too."""
    assert spec.sweep is not None
    sweep = sweep_for(spec.sweep, data)
    trainer = spec.train.bundled_trainer
    if trainer and spec.sweep.is_auto:
        sweep = compile_auto_sweep(
            sweep, trainer, data, training.environment.packages, constrained=CONSTRAINTS in training.inputs
        )
    searched = {f"inputs.{name}" for name in sweep.search_space}
    parts = {key: value for key, value in training.parts.items() if key not in searched}
    parts["sweep"] = sweep.parts
    if warm and sweep.packed:
        sweep = with_warm_start(sweep, warm, training.inputs)
    settings = training.settings | ({"metric": sweep.metric} if trainer and trainer.iterative else {})
    settings |= {KEEP_SETTING: "true"} if spec.ensembles else {}
    return training.model_copy(
        update={
            "step": "sweep",
            "parts": parts,
            "command": training_command(
                spec, [*training.assets, *settings, *(training.inputs | sweep.search_space)]
            ),
            "settings": settings,
            "sweep": sweep,
        }
    )


def refitting_request(sweep: JobRequest, trial: Mapping[str, Scalar], environment: Environment) -> JobRequest:
    """One trial of a sweep, as a training job."""
    assert sweep.sweep is not None
    parts = {key: value for key, value in sweep.parts.items() if key != "sweep"}
    changes = {
        "step": "train",
        "sweep": None,
        "parts": parts | {f"inputs.{name}": value for name, value in trial.items()},
        "inputs": sweep.inputs | dict(trial),
        "settings": sweep.settings | ({CANDIDATE: pack_inputs(trial)} if sweep.sweep.packed else {}),
        "environment": environment,
        "checkpoints": "",
        "follows": (),
    }
    return sweep.model_copy(update=changes)


def request(context: RunContext) -> JobRequest:
    spec, training = context.spec, train.request(context)
    warm = champions_inputs(context.versions, training) if spec.sweep and spec.sweep.is_auto else None
    return sweep_request(spec, context.data, training, warm)


def advise(context: RunContext, request: JobRequest) -> None:
    if is_due(context, request):
        job = context.training.job
        warn_of_idle_policy(context.workspace.jobs, request, job.name, job.run_id)


def accept(context: RunContext, work: Work) -> None:
    trials = work.job.trials
    if failed := [trial.name for trial in trials if trial.status == "failed" and not trial.preempted]:
        emit(Note(f"{len(failed)} of {len(trials)} trials failed. See: retrainer job logs {failed[0]}"))
    if lost := sum(trial.preempted for trial in trials):
        emit(Note(f"{lost} of {len(trials)} trials lost their node, so they have no score."))
