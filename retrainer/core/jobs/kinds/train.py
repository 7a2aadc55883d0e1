"""The training job: a bundled trainer or the user's script, on the training part."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from retrainer.core.base.hashing import digest
from retrainer.core.code.feature_function import feature_entry
from retrainer.core.code.pretrained import revisions_of
from retrainer.core.code.snapshot import BUNDLED_PACKAGE
from retrainer.core.errors import JobError, UsageError
from retrainer.core.gate.objective import objective_for
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.pipeline import Placer, with_steps, with_text_columns
from retrainer.core.jobs.requests import flag, pictures_for, placement, variables_of
from retrainer.core.jobs.sweeps.auto import folds_for
from retrainer.core.jobs.sweeps.request import ranking_metric
from retrainer.core.records import (
    Asset,
    Code,
    Compute,
    Dataset,
    Environment,
    Job,
    JobRequest,
    Work,
)
from retrainer.core.spec import Spec
from retrainer.core.spec.commands import CHECKPOINTS
from retrainer.core.workspace.protocols import summary_of_job
from retrainer.programs.common.errors import listed, suggest
from retrainer.programs.common.files import FEATURES_FOLDER
from retrainer.programs.dataset.read_options import Reading
from retrainer.programs.metrics.objective import Objective
from retrainer.programs.training.catalog.candidates import pack_inputs
from retrainer.programs.training.catalog.hyperparameters import AUTO, NAIVE, PLAIN_MODEL, model_of

OBJECTIVE_SETTING = "owner_objective"
FEATURES_SETTING = "feature_function"


def training_request(
    spec: Spec,
    data: Dataset,
    code: Code,
    environment: Environment,
    compute: Compute,
    place: Placer | None = None,
) -> JobRequest:
    """Without `place`, every step of a pipeline has this environment and this compute."""
    train, trainer = spec.train, spec.train.bundled_trainer
    inputs = train.inputs
    objective = objective_for(spec, data) if trainer else None
    is_ranked = (spec.sweep and spec.sweep.is_auto) or (objective and isinstance(objective.threshold, str))
    if train.model_name:
        # Frozen and fine-tuned trials must be ranked on the same rows.
        inputs = {"folds": 1} | inputs if spec.sweep else inputs
    elif is_ranked:
        # For the training job too, whose score is compared with the trials'. A threshold needs as many rows.
        inputs = {"folds": folds_for(data)} | inputs
    if train.device == "gpu" and not compute.has_gpu:
        raise UsageError(f"train.device is gpu, but {compute.name} has no GPU.", "Set it to auto or cpu.")
    accelerator = "gpu" if uses_gpu(spec, compute) else "cpu"
    settings = _trainer_settings(data) if trainer else {}
    if objective or (trainer and data.positive):
        settings[OBJECTIVE_SETTING] = (
            objective or Objective(data.positive, data.costs, logged_only=True)
        ).packed()
    # A sweep of your own varies a plain model, and its trials must be comparable with the training job.
    plain = spec.sweep is not None and not spec.sweep.is_auto and "model" not in inputs
    is_default = bool(trainer and not trainer.iterative) and model_of(inputs) == AUTO
    if is_default and plain:
        settings["default_model"] = PLAIN_MODEL
    if spec.data.features:
        settings[FEATURES_SETTING] = feature_entry(spec)
    if trainer and trainer.iterative:
        settings["device"] = accelerator
    if found := revisions_of(spec):
        # With a letter in front, so that none is taken for a number.
        settings["revisions"] = pack_inputs({name: f"r{each}" for name, each in found.items()})
    assets = {"data": data.asset("train")} | pictures_for(spec, data)
    if data.task is None:
        assets = {"data": Asset(kind="folder" if data.is_folder else "file", id=data.source)}
    elif train.bundled and data.id:
        assets["schema"] = data.asset("schema")
    parts: dict[str, Any] = {
        "data": data.version,
        "preparation": digest(data.preparation.model_dump(exclude_defaults=True)),
        "task": data.task,
        "python": ".".join(environment.python.split(".")[:2]),
        "accelerator": accelerator,
        "nodes": train.resources.instance_count,
    }
    if trainer:
        parts["trainer"] = trainer.identity(default_model=is_default and not plain)
    else:
        parts |= {"code": code.version, "command": train.command}
    if objective:
        parts["objective"] = digest(objective.packed())
    if spec.data.features:
        own = {name: each for name, each in code.digests.items() if name.startswith(f"{FEATURES_FOLDER}/")}
        parts["features"] = digest([settings[FEATURES_SETTING], own])
    if found:
        parts["revisions"] = sorted(found.values())
    if train.launch:
        parts["distribution"] = train.launch
    parts |= {f"inputs.{name}": value for name, value in inputs.items()}
    parts |= {f"variables.{name}": digest(value) for name, value in train.environment_variables.items()}
    parts |= {f"packages.{name}": version for name, version in environment.resolved.items()}
    request = JobRequest(
        pipeline=spec.name,
        step="train",
        parts=parts,
        code=code.version,
        code_files={} if train.bundled else code.digests,
        command=training_command(spec, [*assets, *settings, *inputs]),
        bundled=train.bundled,
        trainer=trainer.name if trainer else "",
        inputs=inputs,
        settings=settings,
        assets=assets,
        environment=environment,
        environment_variables=variables_of(spec),
        compute=compute,
        data=data,
        **placement(spec, every_node=True),
    )
    return (
        with_steps(request, spec, place or (lambda _: (environment, compute))) if spec.pipeline else request
    )


def uses_gpu(spec: Spec, compute: Compute) -> bool:
    return spec.train.can_use_gpu and compute.has_gpu


def _trainer_settings(data: Dataset) -> dict[str, str]:
    preparation = data.preparation
    settings = {"target": preparation.target, "task": str(data.task)}
    if preparation.rule.time:
        settings["time"] = preparation.rule.time
    if preparation.rule.by_key:
        settings["key"] = preparation.rule.columns[0]
    if preparation.weight:
        settings["weight_column"] = preparation.weight
    if not data.id and preparation.reading != Reading():
        # An export of data in Azure, which the trainer reads as it is.
        settings["reading"] = json.dumps(asdict(preparation.reading))
    return settings


def training_command(spec: Spec, names: Iterable[str]) -> str:
    if (trainer := spec.train.bundled_trainer) is None:
        return spec.train.command or ""
    flags = [flag(name) for name in names]
    flags += [f"--checkpoints=${{{{{CHECKPOINTS}}}}}"] if trainer.iterative else []
    program = f"python -m {BUNDLED_PACKAGE}.training.train_{trainer.name}"
    return " ".join([program, "--output=${{outputs.model}}", *flags])


def require_model(job: Job) -> None:
    if not job.has_model:
        own = "${{outputs.model}} or ./outputs/model, or log one"
        place = "the pipeline's model output, which train.model_output can name" if job.steps else own
        raise JobError(
            f"Job {job.name} completed, but saved no MLflow model. Nothing was registered.",
            f"Save one with mlflow.<flavour>.save_model to {place}.",
        )


def require_metric(job: Job, metric: str) -> None:
    """Trials run the training job's command, so what that did not log, they will not."""
    if not job.metrics:
        raise JobError(
            f"The sweep was not started: it ranks trials by {metric!r}, but job {job.name} logged no metric.",
            f"Call mlflow.log_metric({metric!r}, value) in the script.",
        )
    if metric not in job.metrics:
        raise UsageError(
            f"The sweep was not started: it ranks trials by {metric!r}, but job {job.name} logged only "
            f"{listed(job.metrics, 20)}.",
            f"Log it, or change sweep.objective.primary_metric. {suggest(metric, job.metrics, 'metrics')}",
        )


def request(context: RunContext) -> JobRequest:
    if done := context.completed.get("train"):
        return done.request
    spec, data = context.spec, context.data
    found = training_request(spec, data, context.code, context.environment, context.compute, context.place)
    if found.graph and (trial := context.completed.get("features")):
        return with_text_columns(
            found, summary_of_job(context.workspace.jobs, trial.job.name).get("text", ())
        )
    return found


def baseline_request(context: RunContext) -> JobRequest:
    """The spec's trainer, told to fit seasonal naive."""
    spec, trained = context.spec, request(context)
    naive = spec.model_copy(update={"train": spec.train.model_copy(update={"inputs": {"model": NAIVE}})})
    return training_request(naive, context.data, context.code, trained.environment, trained.compute)


def accept(context: RunContext, work: Work) -> None:
    if sweep := context.spec.sweep:
        require_metric(work.job, ranking_metric(sweep, context.data))
    require_model(work.job)
