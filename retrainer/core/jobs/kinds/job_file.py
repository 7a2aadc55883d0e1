"""A job file that is submitted by itself, outside the lifecycle, and still never twice."""

import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from retrainer.core.base.hashing import digest
from retrainer.core.code.snapshot import folder_code, hash_code
from retrainer.core.errors import UsageError
from retrainer.core.jobs.attempts import create_job, history_of, submit_or_attach
from retrainer.core.jobs.polling import Log, wait_for_job
from retrainer.core.jobs.sweeps.mistakes import sweep_warnings, unreached_warnings, warn_of_idle_policy
from retrainer.core.jobs.sweeps.request import sweep_for
from retrainer.core.records import (
    Asset,
    Code,
    Compute,
    Environment,
    JobRequest,
    Record,
    Run,
    Status,
    SweepRequest,
    Work,
)
from retrainer.core.records.formatting import without_secrets
from retrainer.core.records.jobs import JOB_FILE, STEP_TAG, PipelineStep, StepRequest, winner
from retrainer.core.records.results import TrialSummary, trials_of
from retrainer.core.spec.commands import PLACEHOLDER
from retrainer.core.spec.job_files.loading import Submission
from retrainer.core.spec.job_files.pipelines import Step
from retrainer.core.spec.job_files.schema import SWEEP_KEYS, JobFile
from retrainer.core.workspace.protocols import Jobs


def submit_job_file(jobs: Jobs, request: JobRequest, name: str | None, *, force: bool) -> Work:
    """`name` is the one that the file gives its job, if any."""
    if force:
        request = request.rerunning_steps()
    if name is None:
        history = history_of(jobs, request) if request.volatile else []
        stale = bool(history) and history[-1].status == "completed"
        return submit_or_attach(jobs, request, Run(uuid.uuid4().hex, force or stale))
    earlier = jobs.get(name)
    job = earlier or create_job(jobs, name, request)
    if (
        job is None
        or job.parts != request.parts
        or (earlier and (force or job.status in ("failed", "cancelled")))
    ):
        raise UsageError(
            f"There is already a job called {name}, and a name is used only once.",
            "Pass --set name=OTHER, or --set name=null to have one chosen.",
        )
    return Work(request=request, job=job, reused=earlier is not None)


def sweep_of(job: JobFile) -> SweepRequest | None:
    return sweep_for(job.sweep, None).model_copy(update={"needs_model": False}) if job.sweep else None


def code_of(job: JobFile) -> Code:
    return folder_code(job.runs.code) if isinstance(job.runs.code, Path) else hash_code({})


def command_request(
    file: Submission, code: Code, assets: dict[str, Asset], environment: Environment, compute: Compute
) -> JobRequest:
    """For a command or a sweep, with the data in `assets`."""
    job = file.job
    assert job is not None
    runs, sweep = job.runs, sweep_of(job)
    # A trial's draw stands in for the input of its name, but in a job file the two are apart.
    apart = {name: f"{name}_input" for name in job.inputs if sweep and name in sweep.search_space}
    command = PLACEHOLDER.sub(
        lambda m: (
            f"${{{{inputs.{apart[m[1][7:]]}}}}}" if m[1].startswith("inputs.") and m[1][7:] in apart else m[0]
        ),
        job.script,
    )
    fields = {
        "resources": {"instance_count": job.machines.instance_count},
        "distribution": runs.distribution or {},
    }
    outputs: dict[str, str] = {name: output.type for name, output in job.outputs.items()}
    parts = {
        "code": code.version,
        "command": command,
        "python": ".".join(environment.python.split(".")[:2]),
        "accelerator": "gpu" if compute.has_gpu else "cpu",
        "outputs": outputs,
        "sweep": sweep and sweep.parts,
        **fields,
        **{f"inputs.{name}": value for name, value in job.values.items()},
        **{f"inputs.{name}": [asset.id.partition("/")[0], asset.called] for name, asset in assets.items()},
        **{f"variables.{name}": digest(value) for name, value in runs.environment_variables.items()},
        **{f"packages.{name}": version for name, version in environment.resolved.items()},
    }
    return JobRequest(
        pipeline=file.experiment,
        step=JOB_FILE,
        parts=parts,
        code=code.version,
        command=command,
        bundled=False,
        inputs={apart.get(name, name): value for name, value in job.values.items()},
        assets={apart.get(name, name): asset for name, asset in assets.items()},
        outputs=outputs,
        environment=environment,
        environment_variables=runs.environment_variables,
        compute=compute,
        timeout=job.timeout,
        fields=fields,
        sweep=sweep,
        tags=run_tags(job.tags, job.display_name, job.description),
    )


def step_request(name: str, step: Step, code: Code, request: JobRequest) -> StepRequest:
    own = {"parts": request.parts | {"step": name}, "tags": request.tags | {STEP_TAG: name}}
    request = request.model_copy(update=own | {"code_files": code.digests})
    return StepRequest(request=request, links=dict(step.links), deterministic=step.deterministic)


def run_tags(tags: Mapping[str, str | None], title: str | None, description: str | None) -> dict[str, str]:
    """As far as MLflow can store them."""
    given = {**tags, "display_name": title, "mlflow.note.content": description}
    return {
        re.sub(r"[^\w. -]|^\W", "_", key)[:200]: text[:5000]
        for key, text in given.items()
        if key and text is not None and not key.startswith("retrainer.")
    }


def missing_files(job: JobFile) -> list[str]:
    """A sentence for each path on this machine that leads nowhere."""
    environment = job.runs.environment
    paths: dict[str, Any] = {f"inputs.{name}.path": path for name, path in job.data.items()}
    paths["code"] = job.runs.code
    if environment:
        paths["environment.conda_file"] = environment.conda_file
        paths["environment.build.path"] = environment.build and environment.build.path
    return [
        f"{key} names {path}, which does not exist."
        for key, path in paths.items()
        if isinstance(path, Path) and not path.exists()
    ]


class JobResult(Record):
    """What `submit` returns.

    Attributes:
        name: The job's name.
        status: `queued`, `running` or `completed`.
        reused: The same job had been submitted before, so none was started.
        run_id: Its MLflow run.
        url: Its page in Azure ML Studio.
        metrics: The last value of each logged metric. For a sweep, the best trial's primary metric.
        outputs: Where each output of the job, or of the best trial, is. `default` is its ./outputs.
        trials: For a sweep, its trials.
        steps: For a pipeline, its steps.
    """

    name: str
    status: Status
    reused: bool
    run_id: str | None
    url: str | None
    metrics: dict[str, float | None]
    outputs: dict[str, str]
    trials: tuple[TrialSummary, ...]
    steps: tuple[PipelineStep, ...] = ()


def warnings_about(file: Submission) -> list[str]:
    """For a sweep that is valid, but will not do what was meant."""
    if not (file.job and (sweep := sweep_of(file.job))):
        return []
    code = file.job.runs.code if isinstance(file.job.runs.code, Path) else None
    return sweep_warnings(sweep) + unreached_warnings(
        sweep.search_space, file.job.script, code, "search_space"
    )


def follow(jobs: Jobs, work: Work) -> Work:
    if work.job.status == "completed":
        Log(jobs, work.job.name).relay(to_the_end=True)
    work = wait_for_job(jobs, work)
    if work.request.sweep and (best := winner(work.job.trials, work.request.sweep)):
        warn_of_idle_policy(jobs, work.request, best.name, best.run_id)
    return work


def job_result_of(jobs: Jobs, work: Work) -> JobResult:
    job, sweep = work.job, work.request.sweep
    best = winner(job.trials, sweep) if sweep else None
    again = {"reused": True, "why": ""} if work.reused else {}
    return JobResult(
        **job.model_dump(include={"name", "status", "run_id", "url"}),
        reused=work.reused,
        metrics={sweep.metric: best.score} if sweep and best else job.metrics,
        outputs=jobs.outputs((best or job).name, work.request) if job.status == "completed" else {},
        trials=tuple(trials_of(work)),
        steps=tuple(each.model_copy(update=again if each.job else {}) for each in job.steps),
    )


def render_job_file(file: Submission) -> dict[str, Any]:
    """With its defaults and whole paths, and with each input that is a plain value filled in."""
    job, shown = file.job, {"type": file.type, "experiment_name": file.experiment}
    if job is None:
        return dict(_shown(file.document | shown))
    values = {f"inputs.{name}": str(value) for name, value in job.values.items()}
    fields = job.model_dump(exclude_defaults=True, warnings=False)
    runs = fields.get("trial", fields)
    runs["command"] = PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), job.script)
    if job.runs.environment and job.runs.environment.reference:
        runs["environment"] = job.runs.environment.reference
    if job.inputs:
        paths = {name: {"type": job.inputs[name].type, **fields["inputs"][name]} for name in job.data}
        fields["inputs"] = {name: (job.values | paths).get(name) for name in job.inputs}
    if job.outputs:
        fields["outputs"] = {name: each.model_dump(exclude_none=True) for name, each in job.outputs.items()}
    if job.sweep:
        fields |= job.sweep.model_dump(include=set(SWEEP_KEYS), exclude_none=True)
        fields["limits"]["max_total_trials"] = job.sweep.trials
    return dict(_shown(shown | fields | shown))


def _shown(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _shown(each) for key, each in value.items() if key != "$schema"}
    if isinstance(value, list | tuple):
        return [_shown(each) for each in value]
    return value if isinstance(value, bool | int | float | None) else without_secrets(str(value))
