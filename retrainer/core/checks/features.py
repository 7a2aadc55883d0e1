"""Has a job try the spec's feature function on the data, before any training is paid for."""

import json
import tempfile
from pathlib import Path

from retrainer.core.errors import UsageError
from retrainer.core.jobs.attempts import history_of, submit_or_attach
from retrainer.core.jobs.code_snapshot import BUNDLED_PACKAGE
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.jobs.requests import FEATURES_SETTING, placement
from retrainer.core.records import Asset, JobRequest, Run
from retrainer.core.spec import Spec
from retrainer.core.workspace import Jobs
from retrainer.training.common.files import SUMMARY_FILE


def features_request(spec: Spec, training: JobRequest) -> JobRequest | None:
    """It runs where the training would. None if the spec has no such function."""
    if FEATURES_SETTING not in training.settings or (data := training.data) is None:
        return None
    assets = {part: Asset(kind=part, id=data.id, uri=data.uri) for part in ("train", "holdout", "schema")}
    settings = {
        name: value
        for name, value in training.settings.items()
        if name in (FEATURES_SETTING, "target", "key")
    }
    flags = [f"--{name.replace('_', '-')}=${{{{inputs.{name}}}}}" for name in (*assets, *settings)]
    same = ("data", "preparation", "features", "python", "packages.", "variables.")
    return JobRequest(
        pipeline=spec.name,
        step="features",
        parts={key: value for key, value in training.parts.items() if key.startswith(same)},
        code=training.code,
        command=" ".join(
            [f"python -m {BUNDLED_PACKAGE}.features_job --output=${{{{outputs.predictions}}}}", *flags]
        ),
        bundled=True,
        settings=settings,
        assets=assets,
        environment=training.environment,
        environment_variables=training.environment_variables,
        compute=training.compute,
        **placement(spec, alone=True),
    )


def check_features(jobs: Jobs, spec: Spec, training: JobRequest, run: Run) -> None:
    """Raises UsageError if the function fails, changes the rows, or makes one row depend on others."""
    if (request := features_request(spec, training)) is None or (
        history_of(jobs, training) and not run.force
    ):
        return
    job = wait_for_job(jobs, submit_or_attach(jobs, request, run), run).job
    with tempfile.TemporaryDirectory() as scratch:
        jobs.download(job.name, "predictions", Path(scratch))
        summary = json.loads(Path(scratch, SUMMARY_FILE).read_bytes())
    if "refused" in summary:
        cause, remedy = summary["refused"]
        raise UsageError(cause, f"Nothing was trained. {remedy}")
