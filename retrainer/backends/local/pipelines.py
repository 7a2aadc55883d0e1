"""A pipeline on this machine: the request of each step, and whether an earlier job has done that step."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from retrainer.backends.local.envs.resolve import preview_environment
from retrainer.backends.local.job_files import (
    local_job,
    local_request,
    packages_for,
    request_with,
    run_tags,
    snapshot,
)
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.core.base.hashing import digest
from retrainer.core.jobs.attempts import conditions_of, history_of, next_attempt
from retrainer.core.jobs.fingerprint import differences
from retrainer.core.jobs.kinds.job_file import code_of
from retrainer.core.records import Asset, Code, Job, JobRequest, Run
from retrainer.core.records.jobs import STEP_TAG, PipelineRequest, PipelineStep, StepRequest, winner
from retrainer.core.spec.commands import placeholders
from retrainer.core.spec.job_files.components import ports
from retrainer.core.spec.job_files.loading import Submission
from retrainer.core.spec.job_files.pipelines import Step, pipeline_of
from retrainer.core.workspace.protocols import Jobs, Resources

# On Azure, an output of this name that the command does not write is the job's own files.
_ARTIFACTS = "artifacts"


def pipeline_request(layout: Layout, resources: Resources, file: Submission) -> JobRequest:
    """Every step's code and data are copied now, so that an edit while it runs changes nothing."""
    pipeline, steps = pipeline_of(file), {}
    for name, step in pipeline.steps.items():
        resources.ensure_code(code := code_of(local_job(step.file)))
        steps[name] = _step_request(name, step, code, local_request(layout, step.file, code, step.links))
    graph = PipelineRequest(**vars(pipeline) | {"steps": steps})
    first, document = next(iter(steps.values())).request, file.document
    parts = {f"steps.{name}": digest([each.request.parts, each.links]) for name, each in steps.items()}
    labels = {str(key): str(each) for key, each in ports(document, "tags").items()}
    title, about = (
        str(document[key]) if document.get(key) else None for key in ("display_name", "description")
    )
    return JobRequest(
        **first.model_dump(include={"pipeline", "step", "bundled", "code", "environment", "compute"}),
        parts=parts | {"outputs": digest(pipeline.outputs)},
        command="",
        assets={},
        graph=graph,
        # So that a longer limit for a step lifts the cap on failures.
        fields={
            "limits": [
                [each.request.timeout, each.request.sweep and each.request.sweep.timeout]
                for each in steps.values()
            ]
        },
        volatile=graph.force_rerun or not all(each.deterministic for each in steps.values()),
        tags=run_tags(labels, title, about),
    )


def _step_request(name: str, step: Step, code: Code, request: JobRequest) -> StepRequest:
    own = {"parts": request.parts | {"step": name}, "tags": request.tags | {STEP_TAG: name}}
    request = request.model_copy(update=own | {"code_files": code.digests})
    return StepRequest(request=request, links=dict(step.links), deterministic=step.deterministic)


def linked(step: StepRequest, steps: Mapping[str, StepRequest], done: Mapping[str, Job]) -> JobRequest:
    """Its whole request. That names the jobs that it reads from, so it changes whenever one runs again."""
    assets = {
        name: output_of(done[source], steps[source].request, output)
        for name, (source, output) in step.links.items()
    }
    parts = {f"after.{name}": asset.id for name, asset in assets.items()}
    request = step.request
    return request.model_copy(update={"assets": request.assets | assets, "parts": request.parts | parts})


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
    return ", and ".join([*changes, *dict.fromkeys(f"{links[name][0]} has a new result" for name in moved)])


def planned_steps(layout: Layout, jobs: Jobs, file: Submission, *, force: bool) -> list[PipelineStep]:
    """What a submission would do with each step. It builds, copies and downloads nothing."""
    pipeline, earlier = pipeline_of(file), earlier_steps(jobs, file.experiment)
    steps, done, found = dict[str, StepRequest](), dict[str, Job](), []
    for name, step in pipeline.steps.items():
        job = local_job(step.file)
        paths = {key: path for key, path in job.data.items() if key not in step.links}
        if waits := [source for source, _ in step.links.values() if source not in done]:
            found.append(PipelineStep(name=name, why=f"it follows {waits[0]}, which has yet to complete"))
        elif remote := [key for key, path in paths.items() if not isinstance(path, Path)]:
            found.append(
                PipelineStep(name=name, why=f"only a download can tell whether {remote[0]} has changed")
            )
        elif (environment := preview_environment(layout, packages_for(step.file))) is None:
            found.append(PipelineStep(name=name, why="its environment is not built yet"))
        else:
            assets, code = (
                {key: snapshot(layout, key, path, store=False) for key, path in paths.items()},
                code_of(job),
            )
            steps[name] = _step_request(name, step, code, request_with(step.file, code, assets, environment))
            request = linked(steps[name], steps, done)
            history = history_of(jobs, request)
            chosen = next_attempt(history, conditions_of(request), Run("plan"))
            why = why_forced(steps[name], force_rerun=force or pipeline.force_rerun) or chosen.why
            if why or chosen.action == "create":
                found.append(
                    PipelineStep(name=name, why=why or why_new(request, earlier.get(name), step.links))
                )
            else:
                known = history[chosen.number - 1]
                done |= {name: known} if known.finished else {}
                found.append(PipelineStep(name=name, status=known.status, reused=True, job=known.name))
    return found
