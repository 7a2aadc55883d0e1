"""A job file as it would run, for people to read."""

from typing import Any

from retrainer.core.formatting import without_secrets
from retrainer.core.jobs.placeholders import PLACEHOLDER
from retrainer.core.spec.job_files.loading import Submission
from retrainer.core.spec.job_files.schema import SWEEP_KEYS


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
