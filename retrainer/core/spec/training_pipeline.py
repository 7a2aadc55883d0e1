"""A pipeline as a spec's training step: which input is the data, and which output the model."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from retrainer.core.base.credentials import is_credential
from retrainer.core.errors import UsageError
from retrainer.core.spec.backends import BACKENDS
from retrainer.core.spec.error_messages import validation_error
from retrainer.core.spec.job_files.components import Fields, ports, takes_a_value
from retrainer.core.spec.job_files.loading import Submission, load_job_file
from retrainer.core.spec.job_files.pipelines import Link, Pipeline, Step, naming, pipeline_of
from retrainer.core.spec.schema import EnvironmentSection, Spec
from retrainer.core.spec.sections.base import nearest
from retrainer.core.spec.sections.compute import ComputeChoice, ComputeSection
from retrainer.core.spec.sections.train import Train
from retrainer.programs.common.errors import listed


@dataclass(frozen=True)
class TrainingPipeline:
    """A spec's pipeline, as its files were when the spec was loaded.

    Attributes:
        graph: Its steps.
        model: The output that holds the model.
        prepare: The steps that turn raw rows into what the model takes, in order.
        prepared: Their output that holds those rows. None if there are no such steps.
    """

    graph: Pipeline
    model: Link
    prepare: tuple[str, ...]
    prepared: Link | None

    def after(self, names: Collection[str]) -> set[str]:
        """These steps, and all that depend on them."""
        found = set(names)
        for name, step in self.graph.steps.items():
            found |= {name for link in step.links.values() if link.step in found}
        return found


def with_pipeline(spec: Spec) -> Spec:
    """Unless the spec says otherwise, its code, environment and compute are those of the model's step."""
    if spec.train.file is None:
        return spec
    file = _bound(load_job_file(spec.train.file), spec.train)
    graph = pipeline_of(file, can_override=False, in_cloud=not BACKENDS[spec.workspace].embedded)
    _check_one_data_input(file, graph)
    model = _model_output(graph, spec.train.model_output)
    pipeline = _with_preparation(TrainingPipeline(graph, model, (), None), spec.train.prepare)
    job = graph.steps[model.step].file.job
    settings = ports(file.document, "settings")
    targets = (file.document.get("compute"), settings.get("default_compute"), job and job.compute)
    defaults = {
        "environment": job and job.runs.environment,
        "compute": next(filter(None, map(_compute, targets)), None),
    }
    changes: Fields = {
        key: each for key, each in defaults.items() if each and key not in spec.model_fields_set
    }
    changes["train"] = spec.train.model_copy(update={"code": job and job.runs.code})
    spec = spec.model_copy(update=changes)
    spec._pipeline = pipeline
    step_specs(spec)
    return spec


def step_specs(spec: Spec) -> dict[str, Spec]:
    """For each step that runs a command, the spec that would have that step as its script."""
    found = {}
    for name, step in spec.pipeline.graph.steps.items() if spec.pipeline else ():
        if step.file.job:
            with naming(name):
                found[name] = _step_spec(spec, name, step)
    return found


def script_specs(spec: Spec) -> list[Spec]:
    """Those of its pipeline's steps, or else itself."""
    return [*step_specs(spec).values()] or [spec]


def _step_spec(spec: Spec, name: str, step: Step) -> Spec:
    assert spec.pipeline is not None
    job = step.file.job
    assert job is not None
    runs, usual = job.runs, spec.train
    if isinstance(runs.code, str):
        raise UsageError(
            "Its code is not on this machine, so a run cannot tell when that changes.", "Copy it."
        )
    if job.conditional:
        raise UsageError(
            f"search_space.{job.conditional[0]} has a distribution inside a choice.", "List them."
        )
    for key, value in {"command": runs.command, **job.values, **runs.environment_variables}.items():
        if is_credential(key, value):
            raise UsageError(f"Its {key} seems to hold a secret, and a job is recorded.", "Use a Key Vault.")
    model = spec.pipeline.graph.steps[spec.pipeline.model.step].file.job
    # The prepare steps also run beside the model, and must give the same rows there.
    shares = runs.environment in (None, model and model.runs.environment) or name in spec.pipeline.prepare
    own = {
        "code": runs.code,
        "command": job.script,
        "environment_variables": runs.environment_variables | usual.environment_variables,
        "resources": usual.resources.model_dump() | job.machines.model_dump(exclude_defaults=True),
        "distribution": runs.distribution,
        "queue_settings": runs.queue_settings or usual.queue_settings,
        "identity": job.identity or usual.identity,
    }
    try:
        train = Train.model_validate(usual.model_dump(include={"device", "limits", "fallback"}) | own)
        environment = (spec.environment if shares else runs.environment) or spec.environment
        EnvironmentSection.model_validate({"reference": environment.reference})
    except ValidationError as error:
        raise validation_error(error.errors(), "", step.file.path.name, []) from None
    changes = {
        "train": train.model_copy(update={"inputs": job.values}),
        "environment": environment,
        "compute": _compute(job.compute) or spec.compute,
    }
    alone = spec.model_copy(update=changes)
    alone._pipeline = None
    for remedy, *keys in BACKENDS[spec.workspace].unsupported_keys(alone):
        raise UsageError(f"{'.'.join(keys).removeprefix('train.')}: {remedy}")
    return alone


def _compute(written: Any) -> ComputeSection | None:
    name = str(written or "").removeprefix("azureml:")
    choice = name if name == "serverless" else f"azureml:{name}"
    return None if name in ("", "local") else TypeAdapter(ComputeChoice).validate_python(choice)


def _bound(file: Submission, train: Train) -> Submission:
    """With the spec's inputs. Data that has no path gets one, which stands for the training part."""
    inputs = ports(file.document, "inputs")
    for name in (*train.inputs, *filter(None, [train.data_input])):
        if name not in inputs:
            raise UsageError(f"{file.path.name} has no input {name!r}.", nearest(name, inputs))
    for name, given in inputs.items():
        declared = given if isinstance(given, dict) else {}
        is_data = bool(declared.keys() & {"type", "path"}) and not takes_a_value(declared)
        if name == train.data_input or (
            is_data and name not in train.inputs and not declared.get("optional")
        ):
            inputs[name] = {"type": declared.get("type"), "path": f"azureml:{name}"}
        elif name in train.inputs:
            inputs[name] = (declared if takes_a_value(declared) else {}) | {"value": train.inputs[name]}
    return replace(file, document=file.document | {"inputs": inputs})


def _check_one_data_input(file: Submission, graph: Pipeline) -> None:
    readers = {path: f"{name}.{key}" for name, step in graph.steps.items() for key, path in step.data.items()}
    if not readers:
        raise UsageError(
            f"No step of {file.path.name} takes data, so it would not train on the training part.",
            "Give a step an input of type uri_file or uri_folder, and have it read only that.",
        )
    if len(readers) > 1:
        raise UsageError(
            f"{file.path.name} has the data inputs {listed(readers.values())}, but a run tracks only the "
            "data in data.path.",
            "Keep one, which gets the training part. Put other files in a step's code folder.",
        )


def _model_output(graph: Pipeline, named: str | None) -> Link:
    types = {
        Link(name, key): kind for name, step in graph.steps.items() for key, kind in step.outputs.items()
    }
    known = {f"{link.step}.{link.output}": link for link in types} | graph.outputs
    if named is not None:
        if named not in known:
            raise UsageError(f"train.model_output is {named!r}, which is no output.", nearest(named, known))
        return known[named]
    found = [link for link, kind in types.items() if kind.endswith("_model")]
    found = found or [
        link for link, kind in types.items() if "model" in link.output.lower() and kind != "uri_file"
    ]
    found = [link for link in found if link in graph.outputs.values()] or found
    if len(found) == 1:
        return found[0]
    if not found:
        raise UsageError(
            "No output of the pipeline has the type mlflow_model, or model in its name.",
            "Save the model to an output, and name that in train.model_output, as step.output.",
        )
    names = [f"{link.step}.{link.output}" for link in found]
    raise UsageError(
        f"Any of the outputs {listed(names)} could be the pipeline's model.",
        f"Name it: train.model_output: {names[0]}",
    )


def _with_preparation(pipeline: TrainingPipeline, named: Iterable[str]) -> TrainingPipeline:
    """A name may be that of a nested pipeline, for all its steps."""
    steps, model = pipeline.graph.steps, pipeline.model.step
    for name in named:
        if not any(f"{each}.".startswith(f"{name}.") for each in steps):
            raise UsageError(f"train.prepare names {name!r}, which is no step.", nearest(name, steps))
    chosen = tuple(each for each in steps if any(f"{each}.".startswith(f"{name}.") for name in named))
    if not chosen:
        return pipeline
    for name in chosen:
        job = steps[name].file.job
        if name == model or job is None or job.sweep or job.runs.distribution:
            raise UsageError(
                f"train.prepare names {name}, which trains, or is more than a plain command.",
                "Name only the steps that turn raw rows into what the model takes.",
            )
        if other := next((link.step for link in steps[name].links.values() if link.step not in chosen), None):
            raise UsageError(
                f"train.prepare names {name}, which reads from {other}.",
                f"Name {other} too. If it fits something, move that into the model.",
            )
    training = (
        step for name, step in steps.items() if name not in chosen and model in pipeline.after([name])
    )
    results = sorted({link for step in training for link in step.links.values() if link.step in chosen})
    if len(results) != 1:
        taken = listed([f"{link.step}.{link.output}" for link in results]) or "no output"
        raise UsageError(
            f"The training takes {taken} from the steps in train.prepare.",
            "It must take one output of theirs, which holds every row. Split the rows in a later step.",
        )
    return replace(pipeline, prepare=chosen, prepared=results[0])
