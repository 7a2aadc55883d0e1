"""Scores through a batch endpoint. A job is named by its deployment and data, so none is paid for twice."""

import json
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from azure.ai.ml import Input, MLClient, Output

from retrainer.backends.azure.assets.data import Datasets
from retrainer.backends.azure.assets.remote_data import RemoteData
from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.endpoints.pipeline import INPUT, OUTPUT
from retrainer.backends.azure.jobs import AzureJobs
from retrainer.backends.azure.monitoring.artifacts import read_log
from retrainer.backends.azure.monitoring.status_mapping import status_of
from retrainer.core import events
from retrainer.core.data.preparation import version_of
from retrainer.core.data.snapshots import copy_data
from retrainer.core.deploying.endpoints import Batch
from retrainer.core.errors import JobError, RetrainerError, TransientError, UsageError
from retrainer.core.jobs.attempts import MAX_FAILURES
from retrainer.core.jobs.fingerprint import work_name
from retrainer.core.jobs.polling import SILENCE_SECONDS, TAIL_LINES
from retrainer.core.records import ModelVersion
from retrainer.core.spec import Spec
from retrainer.core.spec.references import DatastorePath
from retrainer.training.common.files import ROWS_FILE, SCHEMA_FILE
from retrainer.training.prepare.scoring_rows import clean_rows
from retrainer.training.reader.parts import parts_of
from retrainer.training.scoring.predictions import PREDICTIONS_FILE

_UNFINISHED = ("queued", "running")


class Invocations:
    def __init__(self, session: Session) -> None:
        self._session, self._blobs = session, Blobs(session)

    def score(self, batch: Batch) -> None:
        spec, deployment, data = batch.spec, batch.deployment, batch.data
        assert spec.deploy.batch is not None
        uri, version = self._remote(data) if isinstance(data, str) else (None, version_of(data))
        work = work_name(spec.name, "batch", {"deployment": deployment, "data": version})
        name, exists = self._attempt(spec, work, force=batch.force)
        batch.starting(name)
        try:
            if not exists:
                self._invoke(
                    spec, deployment, name, uri or self._uploaded(spec, batch.model, Path(data), version)
                )
            status = self._wait(name, spec.deploy.batch.timeout)
        except KeyboardInterrupt:
            self.cancel(name)
            raise
        if status == "cancelled":
            raise JobError(f"Job {name} was cancelled.", "Run again to restart it.")
        log = self._log(name)
        if status == "failed":
            tail = "\n".join(log[-TAIL_LINES:])
            raise JobError(
                f"Job {name} failed.", "Fix the cause and run again. Studio has the whole log.", tail
            )
        for line in log if isinstance(data, str) else ():
            if line.startswith("Note: "):
                events.emit(events.Note(line.removeprefix("Note: ")))
        self._blobs.download(_results(spec, name) / PREDICTIONS_FILE, batch.into)

    def cancel(self, name: str) -> None:
        def is_over() -> bool:
            job = self._find(name)
            return job is None or job.status == "CancelRequested" or status_of(job.status) not in _UNFINISHED

        if not is_over():
            self._session.create(
                f"cancel the job {name}", lambda c: c.jobs.begin_cancel(name, polling=False), exists=is_over
            )

    def _attempt(self, spec: Spec, work: str, *, force: bool) -> tuple[str, bool]:
        """The job to wait for, and whether it exists."""
        history: list[Any] = []
        while job := self._find(f"{work}-{len(history) + 1}"):
            history.append(job)
        if (
            history
            and status_of(history[-1].status) in _UNFINISHED
            and history[-1].status != "CancelRequested"
        ):
            _say(f"Job {history[-1].name} is already scoring this.")
            return history[-1].name, True
        for job in () if force else reversed(history):
            if job.status == "Completed" and self._blobs.properties(
                _results(spec, job.name) / PREDICTIONS_FILE
            ):
                _say(f"Job {job.name} has scored this already.")
                return job.name, True
        if not force and [job.status for job in history[-MAX_FAILURES:]] == ["Failed"] * MAX_FAILURES:
            raise JobError(
                f"No job was started: scoring this has failed {MAX_FAILURES} times with the same model.",
                f"See {history[-1].name} in Studio. Fix the cause, or try again with --force.",
            )
        return f"{work}-{len(history) + 1}", False

    def _remote(self, uri: str) -> tuple[str, str]:
        source = RemoteData(self._session).resolve(uri)
        if not source.is_folder:
            raise UsageError(
                f"{uri} is a file, and a batch endpoint takes a folder.", "Name the folder that holds it."
            )
        if source.note:
            events.emit(events.Note(source.note))
        return source.uri, source.version

    def _uploaded(self, spec: Spec, model: ModelVersion, data: Path, version: str) -> str:
        """It is read here first, so that no cluster starts for a file that would be refused."""
        assert model.lineage is not None
        trained, folder = model.lineage.data, folder_of(spec.name) / f"batch/inputs/{version}"
        schema = json.loads(Datasets(self._session).read_part(trained, SCHEMA_FILE))
        with tempfile.TemporaryDirectory() as snapshot, tempfile.TemporaryDirectory() as scratch:
            copy, preparation = copy_data(data, Path(snapshot), version), trained.preparation
            for note in clean_rows(
                copy, Path(scratch, ROWS_FILE), preparation.reading, preparation.target, schema
            ):
                events.emit(events.Note(note))
            self._blobs.upload_all(folder, parts_of(copy))
        return str(folder / "")

    def _invoke(self, spec: Spec, deployment: str, name: str, uri: str) -> None:
        def send(client: MLClient) -> None:
            client.batch_endpoints.invoke(
                spec.deploy.name_of("batch", spec.name),
                # Always, since the SDK would else send the last one that this process named.
                deployment_name=deployment,
                inputs={INPUT: Input(type="uri_folder", path=uri)},
                outputs={OUTPUT: Output(type="uri_folder", path=str(_results(spec, name) / ""))},
                job_name=name,
                experiment_name=spec.name,
            )

        self._session.create(f"start the job {name}", send, exists=lambda: self._find(name))

    def _wait(self, name: str, timeout: float) -> str:
        began = answered = time.monotonic()
        status, pause = "", AzureJobs(self._session).pause
        while True:
            job = None
            # A status call that fails says nothing about the job, and a new job may take a moment to show.
            with suppress(TransientError):
                job = self._find(name)
            if job:
                answered, before, status = time.monotonic(), status, status_of(job.status)
                if status not in _UNFINISHED:
                    return status
                if status != before:
                    _say(f"Job {name} is {status}.")
                created = job.creation_context.created_at
                if (
                    datetime.now(UTC) - created.replace(tzinfo=created.tzinfo or UTC)
                ).total_seconds() > timeout:
                    self.cancel(name)
                    raise JobError(
                        f"Job {name} was cancelled after {timeout:g} s.", "Raise deploy.batch.timeout."
                    )
            elif time.monotonic() - answered > SILENCE_SECONDS:
                raise TransientError(f"Azure says nothing of the job {name}.", "Run this again.")
            time.sleep(pause(time.monotonic() - began))

    def _log(self, name: str) -> list[str]:
        """That of each step, with any that failed last."""
        try:
            steps = self._session.call(
                f"list the steps of {name}", lambda c: [*filter(None, c.jobs.list(parent_job_name=name))]
            )
            steps.sort(key=lambda step: step.status == "Failed")
            texts = [read_log(self._blobs, str(step.name), -8000, finished=True)[0] for step in steps]
        except RetrainerError as error:
            return [f"(The log could not be read: {error.cause})"]
        return "".join(texts).splitlines()

    def _find(self, name: str) -> Any:
        return self._session.find(f"read the job {name}", lambda client: client.jobs.get(name))


def _results(spec: Spec, job: str) -> DatastorePath:
    return folder_of(spec.name) / f"batch/outputs/{job}"


def _say(text: str) -> None:
    events.emit(events.Output(text))
