"""The training job of a spec whose `train` is a pipeline, and the job that first tries its prepare steps."""

import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from retrainer.core.base.credentials import refuse_credentials
from retrainer.core.base.hashing import digest
from retrainer.core.code.prepared_model import steps_manifest
from retrainer.core.code.registration import registering_script
from retrainer.core.code.snapshot import bundled_code, code_for, folder_code, hash_code
from retrainer.core.errors import UsageError
from retrainer.core.jobs.kinds.job_file import command_request, step_request
from retrainer.core.jobs.requests import placement, program_request, variables_of
from retrainer.core.records import Code, Compute, Environment, JobRequest
from retrainer.core.records.jobs import PIPELINE_STEP, PipelineRequest, StepRequest
from retrainer.core.spec import Spec
from retrainer.core.spec.job_files.pipelines import Step
from retrainer.core.spec.training_pipeline import step_specs
from retrainer.programs.common.files import STEPS_FOLDER

# Gives the environment and the compute of a step, from that step's spec.
Placer = Callable[[Spec], tuple[Environment, Compute]]


def with_steps(training: JobRequest, spec: Spec, place: Placer) -> JobRequest:
    """`training` is the request that the spec would have with a script."""
    pipeline = spec.pipeline
    assert pipeline is not None
    specs, unwanted, steps = step_specs(spec), left_out(spec), {}
    for name, step in pipeline.graph.steps.items():
        if name in unwanted:
            continue
        if (own := specs.get(name)) is None:
            steps[name] = _sent_as_written(training, spec, name, step)
            continue
        environment, compute = place(own)
        request = command_request(step.file, code := code_for(own), {}, environment, compute)
        variables = variables_of(own)
        request = request.model_copy(
            update={
                "pipeline": spec.name,
                "step": PIPELINE_STEP,
                "parts": request.parts
                | {f"variables.{key}": digest(each) for key, each in variables.items()},
                "environment_variables": variables,
                "fields": placement(own, every_node=True)["fields"],
                "tags": request.tags | spec.tags,
            }
        )
        steps[name] = step_request(name, step, code, request).model_copy(update={"data": _takers(step)})
    graph = PipelineRequest(
        **vars(pipeline.graph) | {"steps": steps, "outputs": {}},
        model=pipeline.model,
        prepare=pipeline.prepare,
        prepared=pipeline.prepared,
    )
    parts = {key: training.parts[key] for key in ("data", "preparation", "task")} | graph.parts
    parts |= {"model": ".".join(pipeline.model), "prepare": list(pipeline.prepare)}
    return training.model_copy(
        update={"graph": graph, "parts": parts, "volatile": graph.is_volatile, "code_files": {}}
    )


def with_text_columns(training: JobRequest, names: Sequence[str]) -> JobRequest:
    """With what the trial of its prepare steps found."""
    assert training.graph is not None
    return training.model_copy(update={"graph": training.graph.model_copy(update={"text": tuple(names)})})


def _takers(step: Step) -> dict[str, bool]:
    job = step.file.job
    return {name: job is not None and job.inputs[name].type != "uri_file" for name in step.data}


def _sent_as_written(training: JobRequest, spec: Spec, name: str, step: Step) -> StepRequest:
    """A step that only Azure understands. Its SDK reads the step's files from where they are."""
    code = [folder_code(each, spec.not_code).version for each in step.code if isinstance(each, Path)]
    request = JobRequest(
        **training.model_dump(include={"pipeline", "environment", "compute"}),
        step=PIPELINE_STEP,
        parts={"file": digest([step.file.document, step.component]), "code": code},
        code=hash_code({}).version,
        command="",
        bundled=False,
        assets={},
        outputs=step.outputs,
    )
    found = step_request(name, step, hash_code({}), request)
    return found.model_copy(update={"written": step.file.document})


def left_out(spec: Spec) -> set[str]:
    """The steps that register a model, and those after them, which would act on an unjudged model."""
    if spec.pipeline is None:
        return set()
    scripts = {
        name: registering_script(code_for(each), str(each.train.command))
        for name, each in step_specs(spec).items()
    }
    for name, script in scripts.items():
        if script and spec.pipeline.model.step in spec.pipeline.after([name]):
            raise UsageError(
                f"Step {name} registers a model in {script}, which would get round the gate.",
                "Remove that call or its registered_model_name. retrainer registers the winner.",
            )
    return spec.pipeline.after([name for name, script in scripts.items() if script])


def codes_of(spec: Spec) -> Iterator[Code]:
    """All the code that the jobs of the spec's pipeline may need."""
    yield from map(code_for, step_specs(spec).values())
    if spec.pipeline:
        # That of a step which is sent as it is written.
        yield hash_code({})
    if spec.train.prepare:
        yield _trial_code(spec)


def prepare_files(spec: Spec) -> dict[str, Path]:
    """The prepare steps' code, by its place in a model. Raises UsageError if that holds a credential."""
    specs = step_specs(spec)
    files = {
        f"{STEPS_FOLDER}/{name}/{path}": file
        for name in (spec.pipeline.prepare if spec.pipeline else ())
        for path, file in code_for(specs[name]).files.items()
    }
    refuse_credentials(files)
    return files


def _trial_code(spec: Spec) -> Code:
    return hash_code(bundled_code().files | prepare_files(spec))


def trial_request(spec: Spec, training: JobRequest) -> JobRequest:
    """It runs in the model's environment, as the steps will when they score rows."""
    graph = training.graph
    assert graph is not None
    data = training.data
    assert data is not None
    steps = {f"steps.{name}" for name in graph.prepare}
    return program_request(
        spec,
        "features",
        "prepare_steps_job",
        parts={key: each for key, each in training.parts.items() if key in ("data", "preparation", *steps)}
        | {"prepared": graph.prepared},
        assets={part: data.asset(part) for part in ("train", "holdout", "schema")},
        settings={"steps": json.dumps(steps_manifest(graph)), "target": data.preparation.target}
        | ({"weight": weight} if (weight := data.preparation.weight) else {}),
        code=_trial_code(spec).version,
        environment=training.environment,
        variables=training.environment_variables,
        compute=training.compute,
    )
