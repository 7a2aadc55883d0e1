"""Builds job requests from a spec. Nothing here touches a workspace."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from retrainer.core.errors import UsageError
from retrainer.core.jobs.budget import limits_for
from retrainer.core.jobs.code_snapshot import BUNDLED_PACKAGE
from retrainer.core.jobs.feature_code import feature_entry
from retrainer.core.jobs.fingerprint import digest
from retrainer.core.jobs.objective import objective_for
from retrainer.core.jobs.placeholders import CHECKPOINTS
from retrainer.core.records import (
    Asset,
    Code,
    Compute,
    Dataset,
    Environment,
    JobRequest,
    Lineage,
    SweepRequest,
    Work,
)
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.base import Scalar
from retrainer.core.spec.sections.sweep import Sweep
from retrainer.core.sweeps.auto import compile_auto_sweep, folds_for, with_warm_start
from retrainer.core.sweeps.ensemble import KEEP_SETTING, with_fixed_weights
from retrainer.training.catalog.candidates import CANDIDATE, pack_inputs
from retrainer.training.catalog.hyperparameters import AUTO, PLAIN_MODEL, model_of
from retrainer.training.catalog.metrics import GOALS, default_metric
from retrainer.training.catalog.objective import Objective, unpack_objective
from retrainer.training.common.files import FEATURES_FOLDER
from retrainer.training.dataset.column_roles import find_column
from retrainer.training.dataset.read_options import Reading

# Stands for the trainer's code in a fingerprint, so that an upgrade alone retrains nothing.
# Raise it when the same data and inputs give every trainer a different model. Each also has its own.
TRAINER_REVISION = 2
# Marks a scoring job that reads numbers to their last digit. One without it used pandas' default parser.
EXACT_SETTING = "exact_numbers"
OBJECTIVE_SETTING = "owner_objective"
FEATURES_SETTING = "feature_function"
PREDICT_COMMAND = (
    f"python -m {BUNDLED_PACKAGE}.predict --model=${{{{inputs.model}}}} --data=${{{{inputs.data}}}} "
    "--schema=${{inputs.schema}} --output=${{outputs.predictions}} --holdout=${{inputs.holdout}}"
)
PREPARE_COMMAND = (
    f'python -m {BUNDLED_PACKAGE}.prepare_job --data="${{{{inputs.data}}}}" '
    "--options=${{inputs.options}} --output=${{outputs.parts}}"
)


def training_request(
    spec: Spec, data: Dataset, code: Code, environment: Environment, compute: Compute
) -> JobRequest:
    train, trainer = spec.train, spec.train.bundled_trainer
    inputs = train.inputs
    objective = objective_for(spec, data) if trainer else None
    if (spec.sweep and spec.sweep.is_auto) or (objective and isinstance(objective.threshold, str)):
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
    assets = {"data": Asset(kind="train", id=data.id, uri=data.uri)}
    if data.task is None:
        assets = {"data": Asset(kind="folder" if data.is_folder else "file", id=data.source)}
    elif train.bundled and data.id:
        assets["schema"] = Asset(kind="schema", id=data.id, uri=data.uri)
    parts: dict[str, Any] = {
        "data": data.version,
        "preparation": digest(data.preparation.model_dump(exclude_defaults=True)),
        "task": data.task,
        "python": ".".join(environment.python.split(".")[:2]),
        "accelerator": accelerator,
        "nodes": train.resources.instance_count,
    }
    if trainer:
        names_model = not trainer.iterative and (plain or not is_default)
        revision = trainer.named_revision if names_model else trainer.revision
        parts["trainer"] = f"{trainer.name}/{TRAINER_REVISION + revision}"
    else:
        parts |= {"code": code.version, "command": train.command}
    if objective:
        parts["objective"] = digest(objective.packed())
    if spec.data.features:
        own = {name: each for name, each in code.digests.items() if name.startswith(f"{FEATURES_FOLDER}/")}
        parts["features"] = digest([settings[FEATURES_SETTING], own])
    if train.launch:
        parts["distribution"] = train.launch
    parts |= {f"inputs.{name}": value for name, value in inputs.items()}
    parts |= {f"variables.{name}": digest(value) for name, value in train.environment_variables.items()}
    parts |= {f"packages.{name}": version for name, version in environment.resolved.items()}
    return JobRequest(
        pipeline=spec.name,
        step="train",
        parts=parts,
        code=code.version,
        code_files={} if train.bundled else code.digests,
        command=_command(spec, [*assets, *settings, *inputs]),
        bundled=train.bundled,
        trainer=trainer.name if trainer else "",
        inputs=inputs,
        settings=settings,
        assets=assets,
        environment=environment,
        environment_variables=variables_of(spec),
        compute=compute,
        data=data,
        **placement(spec, alone=False),
    )


def uses_gpu(spec: Spec, compute: Compute) -> bool:
    return spec.train.can_use_gpu and compute.has_gpu


def sweep_for(sweep: Sweep, data: Dataset | None) -> SweepRequest:
    """`data` gives the default objective."""
    metric = sweep.objective.primary_metric or (default_metric(data.task, data.classes) if data else "")
    goal = sweep.objective.goal or GOALS.get(metric)
    if goal is None:
        raise UsageError(
            f"The sweep cannot tell whether more {metric!r} is better.",
            "Set sweep.objective.goal to maximize or minimize.",
        )
    sampling = sweep.sampling_algorithm
    return SweepRequest(
        sampling="sobol" if sampling.rule == "sobol" else sampling.type,
        seed=sampling.seed,
        search_space=sweep.search_space,
        metric=metric,
        goal=goal,
        max_total_trials=sweep.trials,
        max_concurrent_trials=sweep.limits.max_concurrent_trials,
        timeout=sweep.limits.timeout,
        policy=sweep.early_termination,
    )


def sweep_request(
    spec: Spec, data: Dataset, training: JobRequest, warm: Mapping[str, Scalar] | None = None
) -> JobRequest:
    """The training job's request, repeated over the search space. An auto sweep tries `warm` too."""
    assert spec.sweep is not None
    limits = limits_for(spec)
    sweep = sweep_for(spec.sweep, data).model_copy(update={"timeout": limits.sweep})
    trainer = spec.train.bundled_trainer
    if trainer and spec.sweep.is_auto:
        sweep = compile_auto_sweep(sweep, trainer, data, training.environment.packages)
    searched = {f"inputs.{name}" for name in sweep.search_space}
    parts = {key: value for key, value in training.parts.items() if key not in searched}
    parts["sweep"] = sweep_parts(sweep)
    if warm and sweep.packed:
        sweep = with_warm_start(sweep, warm, training.inputs)
    settings = training.settings | ({"metric": sweep.metric} if trainer and trainer.iterative else {})
    settings |= {KEEP_SETTING: "true"} if spec.ensembles else {}
    return training.model_copy(
        update={
            "step": "sweep",
            "parts": parts,
            "command": _command(spec, [*training.assets, *settings, *(training.inputs | sweep.search_space)]),
            "settings": settings,
            "timeout": limits.trial,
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


def refit_request(judged: Lineage, training: Work, sweep: Work | None) -> JobRequest:
    """What trained the judged model, on the training part and the holdout together."""
    request = training.request
    if sweep and sweep.ensemble and judged.ensemble:
        request = with_fixed_weights(sweep.ensemble.request, judged.ensemble)
    elif sweep and (trial := next((each for each in sweep.job.trials if each.name == judged.source), None)):
        request = refitting_request(sweep.request, trial.inputs, request.environment)
    rows = Asset(kind="refit", id=judged.data.id, uri=judged.data.uri)
    changes: dict[str, Any] = {"assets": request.assets | {"data": rows}, "timeout": training.request.timeout}
    if judged.threshold is not None and (word := request.settings.get(OBJECTIVE_SETTING)):
        # The refit's own validation rows are the holdout.
        objective = replace(unpack_objective(word), threshold=judged.threshold)
        changes["settings"] = request.settings | {OBJECTIVE_SETTING: objective.packed()}
    return request.model_copy(
        update=changes | {"step": "refit", "parts": request.parts | {"refit_of": judged.source}}
    )


def sweep_parts(sweep: SweepRequest) -> dict[str, Any]:
    """What of a sweep goes into its fingerprint."""
    idle = {"max_concurrent_trials", "timeout", "needs_model", "packed"}
    return sweep.model_dump(mode="json", exclude_none=True, exclude=idle)


def scoring_request(
    spec: Spec,
    training: JobRequest,
    model: Lineage,
    data: Dataset,
    code: str,
    environment: Environment,
    *,
    importance: bool = True,
    matching: dict[str, Any] | None = None,
) -> JobRequest:
    """Has one model predict the holdout, in its own environment. Feature importance is most of that job.

    With `matching`, it also finds the held-out rows that the model has not trained on.
    """
    slices = [find_column(name, data.columns, "promote.slices") for name in spec.promote.slices]
    classes = {"classes": json.dumps(given)} if (given := model.class_settings) else {}
    holdout = {"target": data.preparation.target, "task": data.task, "slices": slices}
    seen = Asset(kind="refit" if model.refit_of else "train", id=model.data.id, uri=model.data.uri)
    matched, trained = ({"matching": matching}, {"trained": seen}) if matching else ({}, {})
    return JobRequest(
        pipeline=training.pipeline,
        step="score",
        parts={"model": model.source, "holdout": data.id} | ({"slices": slices} if slices else {}) | matched,
        settings={
            "holdout": json.dumps(holdout | matched | ({} if importance else {"importance": False})),
            EXACT_SETTING: "true",
            **classes,
        },
        code=code,
        command=" ".join(
            [PREDICT_COMMAND, *(f"--{name}=${{{{inputs.{name}}}}}" for name in (*classes, *trained))]
        ),
        bundled=True,
        assets={
            "model": Asset(kind="model", id=model.source),
            "data": Asset(kind="holdout", id=data.id, uri=data.uri),
            "schema": Asset(kind="schema", id=model.data.id, uri=model.data.uri),
            **trained,
        },
        environment=environment,
        environment_variables=training.environment_variables,
        compute=training.compute,
        **placement(spec, alone=True),
    )


def preparing_request(
    spec: Spec,
    parts: dict[str, Any],
    assets: dict[str, Asset],
    code: Code,
    environment: Environment,
    compute: Compute,
) -> JobRequest:
    """Reads and splits data where it lives. `assets` holds the `data`, and the `options` to do that by."""
    return JobRequest(
        pipeline=spec.name,
        step="prepare",
        parts=parts,
        code=code.version,
        command=PREPARE_COMMAND + ' --holdout="${{inputs.holdout}}"' * ("holdout" in assets),
        bundled=True,
        assets=assets,
        environment=environment,
        compute=compute,
        **placement(spec, alone=True),
    )


def variables_of(spec: Spec) -> dict[str, str]:
    return spec.train.environment_variables | (
        {"CUDA_VISIBLE_DEVICES": ""} if spec.train.device == "cpu" else {}
    )


def placement(spec: Spec, *, alone: bool) -> dict[str, Any]:
    """How a job is queued, limited and labelled. One that runs `alone` is one process on one node."""
    limits = limits_for(spec)
    fields = spec.train.model_dump(include={"resources", "queue_settings", "identity"}, exclude_defaults=True)
    if alone:
        fields.get("resources", {}).pop("instance_count", None)
    elif spec.train.launch is not None:
        fields["distribution"] = spec.train.launch
    return {
        "timeout": limits.job,
        "queue_timeout": limits.queue,
        "budgeted": spec.budget.max_node_hours is not None,
        "fields": fields,
        "tags": spec.tags,
    }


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


def _command(spec: Spec, names: Iterable[str]) -> str:
    if (trainer := spec.train.bundled_trainer) is None:
        return str(spec.train.command)
    flags = [f"--{name.replace('_', '-')}=${{{{inputs.{name}}}}}" for name in names]
    flags += [f"--checkpoints=${{{{{CHECKPOINTS}}}}}"] if trainer.iterative else []
    return (
        f"python -m {BUNDLED_PACKAGE}.train_{trainer.name} --output=${{{{outputs.model}}}} {' '.join(flags)}"
    )
