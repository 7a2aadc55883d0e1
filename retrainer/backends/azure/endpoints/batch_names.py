"""Finds the job of an attempt at batch scoring, whether or not Azure gave it the name that was asked for.

An attempt's output folder has the attempt's name, so that folder tells its job where the name does not.
"""

import json
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from typing import Any

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.endpoints.pipeline import OUTPUT
from retrainer.backends.azure.storage_format import FORMAT
from retrainer.core.spec.references import DatastorePath

# The first is written before the endpoint is invoked, and the second once the job's own name is known.
_INVOKED, _NAMED = "invoked.json", "job.json"
_CLOCK_SKEW = timedelta(minutes=10)


def results_of(attempt: str) -> DatastorePath:
    return _batch_folder(attempt) / f"outputs/{attempt}"


def created_at(job: Any) -> datetime:
    created: datetime = job.creation_context.created_at
    return created.replace(tzinfo=created.tzinfo or UTC)


class BatchNames:
    def __init__(self, session: Session) -> None:
        self._session, self._blobs = session, Blobs(session)

    def find(self, attempt: str) -> Any:
        """None if the attempt has no job."""
        if job := self.fetch(attempt):
            return job
        records = self._blobs.under(folder := _records(attempt))
        if _NAMED in records:
            return self.fetch(json.loads(self._blobs.record(folder / _NAMED))["job"])
        # A process may have died before it heard the name.
        return self.settle(attempt) if _INVOKED in records else None

    def fetch(self, name: str) -> Any:
        return self._session.find(f"read the job {name}", lambda client: client.jobs.get(name))

    def announce(self, attempt: str) -> None:
        self._blobs.upload(_records(attempt) / _INVOKED, json.dumps({"format": FORMAT}).encode())

    def settle(self, attempt: str, replied: str | None = None) -> Any:
        """Records which job is the attempt's, and cancels any other that a repeated request has started."""
        jobs = self._writing_to(attempt)
        if replied and replied not in [job.name for job in jobs]:
            # A list may lag.
            jobs += filter(None, [self.fetch(replied)])
        jobs.sort(key=lambda job: (created_at(job), job.name))
        if (name := jobs[0].name if jobs else replied) is None:
            return None
        self._blobs.upload(_records(attempt) / _NAMED, json.dumps({"format": FORMAT, "job": name}).encode())
        for twin in jobs[1:]:
            self.cancel(twin.name)
        return jobs[0] if jobs else None

    def cancel(self, name: str) -> None:
        def is_over() -> bool:
            job = self.fetch(name)
            return job is None or job.status in ("CancelRequested", "Completed", "Failed", "Canceled")

        if not is_over():
            self._session.create(
                f"cancel the job {name}", lambda c: c.jobs.begin_cancel(name, polling=False), exists=is_over
            )

    def _writing_to(self, attempt: str) -> list[Any]:
        invoked = self._blobs.properties(_records(attempt) / _INVOKED)
        since = (invoked.last_modified if invoked else datetime.now(UTC)) - _CLOCK_SKEW
        # Azure lists jobs newest first.
        recent = self._session.call(
            "list the jobs",
            lambda c: [*takewhile(lambda j: created_at(j) >= since, filter(None, c.jobs.list()))],
        )
        return [job for job in recent if _output_of(job).rstrip("/").endswith(results_of(attempt).path)]


def _output_of(job: Any) -> str:
    outputs = job.outputs if job.type == "pipeline" else {}
    return str(outputs[OUTPUT].path) if OUTPUT in outputs else ""


def _records(attempt: str) -> DatastorePath:
    return _batch_folder(attempt) / f"jobs/{attempt}"


def _batch_folder(attempt: str) -> DatastorePath:
    return folder_of(attempt.rpartition("-batch-")[0]) / "batch"
