"""Jobs in Azure, as any process sees them: by name."""

import re
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from azure.ai.ml.constants import ListViewType

from retrainer.backends.azure.client.blobs import THREADS, Blobs
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.provisioning.targets import AzureTargets
from retrainer.backends.azure.status.artifacts import outputs_of, read_log
from retrainer.backends.azure.status.job_status import JobStatusReader, listed_state
from retrainer.backends.azure.status.status_mapping import status_of
from retrainer.backends.azure.storage_format import (
    NAME_PROPERTY,
    PIPELINE_TAG,
    STEP_PROPERTY,
    marks_of,
    stored_record,
)
from retrainer.backends.azure.submission.submit import submit_job
from retrainer.core.errors import RetrainerError, TransientError, UsageError
from retrainer.core.records import Job, JobEntry, JobRequest
from retrainer.core.records.diagnosis import SMOKE_PREFIX
from retrainer.core.registry.mlflow_tags import annotate_run
from retrainer.core.workspace.protocols import Jobs

CANCEL_SECONDS = 600
# Each job's times take a call, so a list has them only for this many of its latest jobs.
TIMED_JOBS = 100
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,254}")


class AzureJobs(Jobs):
    def __init__(self, session: Session) -> None:
        self._session, self._blobs, self._progress = session, Blobs(session), JobStatusReader(session)
        # Whether each job had ended when it was last seen.
        self._ended: dict[str, bool] = {}
        self._pipelines: set[str] = set()

    def create(self, name: str, request: JobRequest) -> bool:
        """Of two calls at the same moment both may return True, since Azure takes the second as an update."""
        if self._fetch(name):
            return False
        if request.compute.type == "computeinstance":
            # Only now, so that a run with nothing to do starts no machine.
            AzureTargets(self._session).bring(request.compute.name, up=True)
        submit_job(self._session, name, request)
        return True

    def get(self, name: str) -> Job | None:
        found = self._fetch(name)
        if not _is_ours(found):
            return None
        assert found is not None
        request = JobRequest.parse(stored_record(self._blobs, name, marks_of(found)))
        return Job(
            **dict(self._progress.of(found, request)),
            name=name,
            pipeline=request.pipeline,
            step=request.step,
            url=_studio_url(found),
            parts=request.parts,
            code=request.code,
            code_files=request.code_files,
            environment=request.environment,
            tags=request.tags
            | {key: value for key, value in found.tags.items() if not key.startswith("_aml")},
        )

    def list(self, pipeline: str | None = None, *, timed: bool = False) -> list[JobEntry]:
        assert self._session.workspace
        # Azure filters by a tag's key, never by its value.
        found = self._session.call(
            "list the jobs", lambda c: [*c.jobs.list(tag=PIPELINE_TAG, list_view_type=ListViewType.ALL)]
        )
        ours = sorted((_entry(job) for job in found if _is_ours(job)), key=lambda job: job.created)
        if pipeline:
            entries = [job for job in ours if job.pipeline == pipeline]
        else:
            # Azure cannot delete a job, so those of a smoke test would stay in the list for ever.
            entries = [job for job in ours if not (job.pipeline.startswith(SMOKE_PREFIX) and job.finished)]
        if timed:
            with ThreadPoolExecutor(THREADS) as pool:
                latest, history = entries[-TIMED_JOBS:], self._progress.history
                entries[-TIMED_JOBS:] = pool.map(lambda job: history.timed(job.name, job), latest)
        return entries

    def logs(self, name: str, offset: int = 0) -> tuple[str, int]:
        if name not in self._ended and self._fetch(name) is None:
            raise _unknown(name)
        steps = []
        for step in self._progress.steps(name) if name in self._pipelines else ():
            steps.append(step.name)
            # The logs are read as one file, in which only the last may grow.
            if not self._ended[name] and status_of(step.status) in ("queued", "running"):
                break
        return read_log(self._blobs, name, offset, finished=self._ended[name], steps=steps)

    def cancel(self, name: str) -> None:
        found = self._fetch(name)
        if found and not _is_ours(found) and _is_ours(self._fetch(name.rpartition("_")[0])):
            raise UsageError(f"{name} is a trial.", f"Cancel its sweep, {name.rpartition('_')[0]}.")
        if not _is_ours(found):
            raise _unknown(name)
        began, asked = time.monotonic(), False
        while not self._ended[name]:
            waited = time.monotonic() - began
            if waited > CANCEL_SECONDS:
                said = "was told to stop, but has not" if asked else "could not be told to stop"
                raise RetrainerError(
                    f"Job {name} {said} after {CANCEL_SECONDS} s.", "See it in Azure ML Studio."
                )
            # The SDK does not repeat a POST, and a job that is left running costs money.
            with suppress(TransientError):
                if not asked:
                    self._session.create(
                        f"cancel the job {name}",
                        lambda client: client.jobs.begin_cancel(name, polling=False),
                        exists=lambda: self._is_stopping(name),
                    )
                    asked = True
                self._fetch(name)
            if not self._ended[name]:
                time.sleep(min(5, self.pause(waited)))

    def request(self, name: str) -> JobRequest:
        if not _is_ours(found := self._fetch(name)):
            raise _unknown(name)
        return JobRequest.parse(stored_record(self._blobs, name, marks_of(found)))

    def reports(self, run_id: str, metric: str) -> Sequence[float]:
        history = self._session.call(
            f"read the metrics of {run_id}", lambda _: self._session.mlflow.get_metric_history(run_id, metric)
        )
        return [each.value for each in history]

    def attach(self, run_id: str, folder: Path, place: str) -> None:
        self._session.call(
            f"add files to the run {run_id}",
            lambda _: self._session.log_artifacts(run_id, folder, place),
        )

    def annotate(self, run_id: str, metrics: Mapping[str, float], description: str) -> None:
        self._session.call(
            f"describe the run {run_id}",
            lambda _: annotate_run(self._session.mlflow, run_id, metrics, description),
        )

    def tag(self, name: str, tags: Mapping[str, str]) -> None:
        # A job's tags are its run's. Sending the whole job again risks JobPropertyImmutable.
        def write(_: object) -> None:
            for key, value in tags.items():
                self._session.mlflow.set_tag(name, key, value, synchronous=True)

        self._session.call(f"tag the job {name}", write)

    def outputs(self, name: str, request: JobRequest) -> dict[str, str]:
        named = {each: f"azureml://jobs/{name}/outputs/{each}" for each in request.outputs}
        return {"default": str(outputs_of(self._blobs, name) / "")} | named

    def download(self, name: str, output: str, folder: Path) -> None:
        self._blobs.download_all(outputs_of(self._blobs, name) / output, folder)

    def _fetch(self, name: str) -> Any:
        if not _NAME.fullmatch(name):
            return None
        found = self._session.find(f"read the job {name}", lambda client: client.jobs.get(name))
        if found is not None:
            self._ended[name] = status_of(found.status) not in ("queued", "running")
            if found.type == "pipeline":
                self._pipelines.add(name)
        return found

    def _is_stopping(self, name: str) -> bool:
        found = self._fetch(name)
        return found is None or self._ended[name] or found.status == "CancelRequested"


def _is_ours(job: Any) -> bool:
    """By its name too, since a trial, or a clone made in Studio, may inherit properties."""
    return job is not None and marks_of(job).get(NAME_PROPERTY) == job.name


def _entry(job: Any) -> JobEntry:
    return JobEntry(
        **dict(listed_state(job)),
        name=job.name,
        pipeline=(job.tags or {}).get(PIPELINE_TAG) or job.experiment_name,
        step=marks_of(job)[STEP_PROPERTY],
        url=_studio_url(job),
    )


def _studio_url(job: Any) -> str | None:
    service = (job.services or {}).get("Studio")
    return getattr(service, "endpoint", None)


def _unknown(name: str) -> UsageError:
    return UsageError(f"There is no job called {name!r}.", "`retrainer job list` shows the names.")
