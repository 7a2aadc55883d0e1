"""A pipeline on this machine: the request of each step, and whether an earlier job has done that step."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from retrainer.backends.local.compute import this_machine
from retrainer.backends.local.envs.resolve import preview_environment
from retrainer.backends.local.job_files import (
    local_job,
    local_request,
    packages_for,
    snapshot,
)
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.core.base.hashing import digest
from retrainer.core.jobs.attempts import conditions_of, history_of, next_attempt
from retrainer.core.jobs.fingerprint import differences
from retrainer.core.jobs.kinds.job_file import code_of, command_request, run_tags, step_request
from retrainer.core.records import Asset, Job, JobRequest, Run
from retrainer.core.records.jobs import STEP_TAG, PipelineRequest, PipelineStep, StepRequest, winner
from retrainer.core.spec.commands import placeholders
from retrainer.core.spec.job_files.components import ports
from retrainer.core.spec.job_files.loading import Submission
from retrainer.core.spec.job_files.pipelines import Step, pipeline_of
from retrainer.core.spec.sections.compute import ComputeSection
from retrainer.core.workspace.protocols import Jobs, Resources

# On Azure, an output of this name that the command does not write is the job's own files.
_ARTIFACTS = "artifacts"


def pipeline_request(layout: Layout, resources: Resources, file: Submission) -> JobRequest:
    """Every step's code and data are copied now, so that an edit while it runs changes nothing."""
    pipeline, steps = pipeline_of(file), {}
    for name, step in pipeline.steps.items():
        resources.ensure_code(code := code_of(local_job(step.file)))
        steps[name] = step_request(name, step, code, local_request(layout, step.file, code, step.links))
    graph = PipelineRequest(**vars(pipeline) | {"steps": steps})
    first, document = next(iter(steps.values())).request, file.document
    labels = {str(key): str(each) for key, each in ports(document, "tags").items()}
    title, about = (
        str(document[key]) if document.get(key) else None for key in ("display_name", "description")
    )
    return JobRequest(
        **first.model_dump(include={"pipeline", "step", "bundled", "code", "environment", "compute"}),
        parts=graph.parts | {"outputs": digest(pipeline.outputs)},
        command="",
        assets={},
        graph=graph,
        volatile=graph.is_volatile,
        tags=run_tags(labels, title, about),
    )


def linked(
    step: StepRequest, steps: Mapping[str, StepRequest], done: Mapping[str, Job], data: Mapping[str, Asset]
) -> JobRequest:
    """Its whole request. That names the jobs that it reads from, so it changes whenever one runs again."""
    assets = {
        name: output_of(done[source], steps[source].request, output)
        for name, (source, output) in step.links.items()
    }
    parts = {f"after.{name}": asset.id for name, asset in assets.items()}
    parts |= {f"inputs.{name}": f"{each.kind}/{each.id}/{each.in_folder}" for name, each in data.items()}
    request = step.request
    return request.model_copy(
        update={"assets": {**request.assets, **assets, **data}, "parts": request.parts | parts}
    )


def output_of(job: Job, request: JobRequest, output: str) -> Asset:
    """A sweep's are those of its best trial."""
    holder = ((winner(job.trials, request.sweep) if request.sweep else None) or job).name
    if output == _ARTIFACTS and f"outputs.{output}" not in placeholders(request.command):
        return Asset(kind="artifacts", id=f"{holder}/files", called="outputs")
    folder = JobFolder(Path())
    return Asset(
        kind="output",
        id=f"{holder}/{folder.named_output(output, request.outputs[output]).relative_to(folder.outputs)}",
    )


def why_forced(step: StepRequest, *, force_rerun: bool) -> str:
    """Empty if an earlier job may stand in for it."""
    return (
        "the pipeline is forced to run"
        if force_rerun
        else ""
        if step.deterministic
        else "it is not deterministic"
    )


def earlier_steps(jobs: Jobs, experiment: str) -> dict[str, Job]:
    """The latest job of each step, by the step's name."""
    listed = (each for each in jobs.list(experiment) if isinstance(each, Job) and STEP_TAG in each.tags)
    return {each.tags[STEP_TAG]: each for each in listed}


def why_new(request: JobRequest, earlier: Job | None, links: Mapping[str, Sequence[str]]) -> str:
    """For a step whose work has no job. `earlier` is the latest one of that step."""
    if earlier is None:
        return "it has not run before"
    before, after = earlier.code_files, request.code_files
    files = sorted(name for name in before | after if before.get(name) != after.get(name))
    own = (
        {key: each for key, each in side.parts.items() if not key.startswith("after.")}
        for side in (earlier, request)
    )
    old, new = own
    # Data is a hash there, which says nothing to a person.
    data = [
        name for name in request.assets if old.pop(f"inputs.{name}", None) != new.pop(f"inputs.{name}", None)
    ]
    moved = [name for name in links if earlier.parts.get(f"after.{name}") != request.parts[f"after.{name}"]]
    changes = [*differences(old, new, files), *(f"the data of input {name} changed" for name in data)]
    changes += dict.fromkeys(f"{links[name][0]} has a new result" for name in moved)
    return (
        ", and ".join(changes)
        or f"its last job {'was cleaned up' if earlier.status == 'completed' else 'did not complete'}"
    )


class _Planner:
    """Says of each step, in order, whether an earlier job would stand in for it."""

    def __init__(self, jobs: Jobs, experiment: str, *, force_rerun: bool) -> None:
        self._jobs, self._earlier, self._force_rerun = jobs, earlier_steps(jobs, experiment), force_rerun
        self._steps, self._done = dict[str, StepRequest](), dict[str, Job]()

    def blocked(self, name: str, links: Mapping[str, Sequence[str]]) -> PipelineStep | None:
        waits = [source for source, _ in links.values() if source not in self._done]
        return (
            PipelineStep(name=name, why=f"it follows {waits[0]}, which has yet to complete")
            if waits
            else None
        )

    def plan(self, name: str, step: StepRequest, data: Mapping[str, Asset]) -> PipelineStep:
        self._steps[name] = step
        history = history_of(self._jobs, request := linked(step, self._steps, self._done, data))
        chosen = next_attempt(history, conditions_of(request), Run("plan"))
        why = why_forced(step, force_rerun=self._force_rerun) or chosen.why
        if why or chosen.action == "create":
            return PipelineStep(name=name, why=why or why_new(request, self._earlier.get(name), step.links))
        if (known := history[chosen.number - 1]).finished:
            self._done[name] = known
        return PipelineStep(name=name, status=known.status, reused=True, job=known.name)


def steps_planned_for(jobs: Jobs, request: JobRequest) -> list[PipelineStep]:
    """What a new job of this pipeline would do with each step."""
    graph = request.graph
    assert graph is not None
    planner = _Planner(jobs, request.pipeline, force_rerun=graph.force_rerun)
    return [
        planner.blocked(name, step.links) or planner.plan(name, step, step.data_assets(request))
        for name, step in graph.steps.items()
    ]


def planned_steps(layout: Layout, jobs: Jobs, file: Submission, *, force: bool) -> list[PipelineStep]:
    """The same for a file. It builds, copies and downloads nothing."""
    pipeline = pipeline_of(file)
    planner = _Planner(jobs, file.experiment, force_rerun=force or pipeline.force_rerun)

    def plan(name: str, step: Step) -> PipelineStep:
        job = local_job(step.file)
        paths = {key: job.data[key] for key in step.data}
        if remote := [key for key, path in paths.items() if not isinstance(path, Path)]:
            return PipelineStep(name=name, why=f"only a download can tell whether {remote[0]} has changed")
        if (environment := preview_environment(layout, packages_for(step.file))) is None:
            return PipelineStep(name=name, why="its environment is not built yet")
        assets = {key: snapshot(layout, key, path, store=False) for key, path in paths.items()}
        request = command_request(
            step.file, code := code_of(job), assets, environment, this_machine(ComputeSection())
        )
        return planner.plan(name, step_request(name, step, code, request), {})

    return [planner.blocked(name, step.links) or plan(name, step) for name, step in pipeline.steps.items()]
