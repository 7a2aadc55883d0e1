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
from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.endpoints.batch_names import BatchNames, created_at, results_of
from retrainer.backends.azure.endpoints.pipeline import INPUT, LOG, OUTPUT
from retrainer.backends.azure.jobs import AzureJobs
from retrainer.backends.azure.remote_data import RemoteData
from retrainer.backends.azure.status.job_status import JobStatusReader
from retrainer.backends.azure.status.status_mapping import status_of
from retrainer.backends.azure.storage_format import NAME_PROPERTY, PIPELINE_TAG, STEP_PROPERTY, store_record
from retrainer.backends.azure.store import place_of
from retrainer.core.base import events
from retrainer.core.data.local_table import copy_data
from retrainer.core.data.preparation import version_of
from retrainer.core.errors import JobError, RetrainerError, TransientError, UsageError
from retrainer.core.jobs.attempts import MAX_FAILURES
from retrainer.core.jobs.budget import batch_seconds, check_batch_budget
from retrainer.core.jobs.fingerprint import job_name
from retrainer.core.jobs.heartbeat import HEARTBEAT_SECONDS, send_heartbeat
from retrainer.core.jobs.polling import ACCESS_REMEDY, SILENCE_SECONDS, TAIL_LINES
from retrainer.core.monitoring.log_and_findings import prediction_log_of
from retrainer.core.monitoring.scored_files import warn_of_inputs
from retrainer.core.records import Compute, JobRequest, JobState, ModelVersion
from retrainer.core.spec import Spec
from retrainer.core.workspace.endpoints import BatchRequest
from retrainer.programs.common.files import KEPT_FILE, ROWS_FILE, SCHEMA_FILE
from retrainer.programs.images.to_score import stage_pictures
from retrainer.programs.prepare.scoring_rows import clean_rows
from retrainer.programs.reader.parts import parts_of
from retrainer.programs.scoring.predictions import PREDICTIONS_FILE

_UNFINISHED = ("queued", "running")


class Invocations:
    def __init__(self, session: Session) -> None:
        self._session, self._blobs, self._names = session, Blobs(session), BatchNames(session)
        self._jobs, self._progress = AzureJobs(session), JobStatusReader(session)

    def score(self, batch: BatchRequest) -> None:
        assert batch.model.lineage is not None
        images = batch.model.lineage.data.images
        if isinstance(batch.data, str) or not images:
            self._score(batch, batch.data, keeps=bool(images))
            return
        # A table's pictures lie around it, and the job gets one folder.
        with tempfile.TemporaryDirectory() as folder:
            for note in stage_pictures(batch.data, images, Path(folder))[1]:
                events.emit(events.Note(note))
            self._score(batch, Path(folder), keeps=True)

    def _score(self, batch: BatchRequest, data: Path | str, *, keeps: bool) -> None:
        spec = batch.spec
        uri, version = self._remote(data) if isinstance(data, str) else (None, version_of(data))
        request = _request(batch, version)
        attempt, name = self._attempt(request, force=batch.force)
        batch.starting(attempt)
        try:
            if name is None:
                check_batch_budget(spec)
                uri = uri or self._uploaded(spec, batch.model, Path(data), version)
                name = self._invoke(spec, batch.deployment, attempt, uri)
            state = self._wait(spec, name, request)
        except KeyboardInterrupt:
            self.cancel(attempt)
            raise
        if state.status == "cancelled":
            raise JobError(f"Job {name} was cancelled.", "Run again to restart it.")
        log = self._log(name)
        if failure := state.failure:
            remedy = f"Fix the cause and run again. The whole log: retrainer job logs {name}"
            raise JobError(
                f"Job {name} failed: {failure.message}.",
                ACCESS_REMEDY if failure.kind == "access" else remedy,
                "\n".join(log[-TAIL_LINES:]),
            )
        for line in log if isinstance(data, str) else ():
            if line.startswith("Note: "):
                events.emit(events.Note(line.removeprefix("Note: ")))
        self._blobs.download(results_of(attempt) / PREDICTIONS_FILE, batch.into)
        if isinstance(data, str) and (keeps or (spec.deploy.batch and spec.deploy.batch.keep)):
            self._blobs.download(results_of(attempt) / KEPT_FILE, batch.into.with_name(KEPT_FILE))

    def cancel(self, attempt: str) -> None:
        if job := self._names.find(attempt):
            self._names.cancel(job.name)

    def _attempt(self, request: JobRequest, *, force: bool) -> tuple[str, str | None]:
        """The attempt to wait for, and the name of its job if it has one."""
        history: dict[str, Any] = {}
        while job := self._names.find(following := job_name(request, len(history) + 1)):
            history[following] = job
        latest = list(reversed(history.items()))
        for attempt, job in latest[:1]:
            if status_of(job.status) in _UNFINISHED and job.status != "CancelRequested":
                _say(f"Job {job.name} is already scoring this.")
                return attempt, job.name
        for attempt, job in () if force else latest:
            if job.status == "Completed" and self._blobs.properties(results_of(attempt) / PREDICTIONS_FILE):
                _say(f"Job {job.name} has scored this already.")
                return attempt, job.name
        failed = [job for _, job in latest[:MAX_FAILURES] if job.status == "Failed"]
        if (
            len(failed) == MAX_FAILURES
            and not force
            and not self._progress.of(failed[0], request).was_prevented
        ):
            raise JobError(
                f"No job was started: scoring this has failed {MAX_FAILURES} times with the same model.",
                f"See `retrainer job logs {failed[0].name}`. Fix the cause, or try again with --force.",
            )
        return following, None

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
            warn_of_inputs(self._jobs, spec, model, Path(scratch, ROWS_FILE))
            self._blobs.upload_all(folder, parts_of(copy))
        return str(folder / "")

    def _invoke(self, spec: Spec, deployment: str, attempt: str, uri: str) -> str:
        """The name that Azure has given the job."""
        self._names.announce(attempt)
        outputs = {OUTPUT: results_of(attempt)}
        if spec.monitor:
            outputs[LOG] = place_of(prediction_log_of(spec.name)) / f"{deployment}-{attempt}"

        def send(client: MLClient) -> str:
            reply = client.batch_endpoints.invoke(
                spec.deploy.name_of("batch", spec.name),
                # Always, since the SDK would else send the last one that this process named.
                deployment_name=deployment,
                inputs={INPUT: Input(type="uri_folder", path=uri)},
                outputs={
                    name: Output(type="uri_folder", path=str(path / "")) for name, path in outputs.items()
                },
                job_name=attempt,
                experiment_name=spec.name,
            )
            return str(reply.name)

        try:
            name = self._session.call(f"start the job {attempt}", send)
        except RetrainerError:
            # The request may have been carried out all the same.
            if not (job := self._names.find(attempt)):
                raise
            return str(job.name)
        kept = None if name == attempt else self._names.settle(attempt, name)
        return str(kept.name) if kept else name

    def _wait(self, spec: Spec, name: str, request: JobRequest) -> JobState:
        began = answered = marked = time.monotonic()
        status = ""
        while True:
            job = None
            # A status call that fails says nothing about the job, and a new job may take a moment to show.
            with suppress(TransientError):
                job = self._names.fetch(name)
            if job:
                answered, before, status = time.monotonic(), status, status_of(job.status)
                if PIPELINE_TAG not in (job.tags or {}):
                    self._mark(name, request)
                if status == "cancelled":
                    # Azure may have been first to end a step at its limit.
                    self._hold_to_limits(spec, job)
                if status not in _UNFINISHED:
                    return self._progress.of(job, request)
                if status != before:
                    _say(f"Job {name} is {status}.")
                if not before or answered - marked > HEARTBEAT_SECONDS:
                    send_heartbeat(self._jobs, name)
                    marked = answered
                self._hold_to_limits(spec, job)
            elif time.monotonic() - answered > SILENCE_SECONDS:
                raise TransientError(f"Azure says nothing of the job {name}.", "Run this again.")
            time.sleep(self._jobs.pause(time.monotonic() - began))

    def _mark(self, name: str, request: JobRequest) -> None:
        """Makes it one of the spec's jobs. An endpoint takes no tags, and the last of these lists the job."""
        with suppress(RetrainerError):
            record = store_record(self._blobs, request.pipeline, request.model_dump_json())
            marks = {NAME_PROPERTY: name, STEP_PROPERTY: request.step, PIPELINE_TAG: request.pipeline}
            self._jobs.tag(name, request.tags | record | marks)

    def _hold_to_limits(self, spec: Spec, job: Any) -> None:
        assert spec.deploy.batch is not None
        age, allowed = (datetime.now(UTC) - created_at(job)).total_seconds(), batch_seconds(spec)
        if age > spec.deploy.batch.timeout:
            key = "deploy.batch.timeout"
        elif allowed < spec.deploy.batch.timeout and self._seconds_on_nodes(job.name) > allowed:
            key = "budget.max_node_hours"
        else:
            return
        self._names.cancel(job.name)
        limit = spec.deploy.batch.timeout if key.startswith("deploy") else allowed
        raise JobError(f"Job {job.name} was cancelled after {limit:g} s.", f"Raise {key}.")

    def _seconds_on_nodes(self, name: str) -> float:
        """Its steps' own times, since Azure calls a pipeline running while they are queued."""
        try:
            times = [
                self._progress.history.of(step.name, finished=status_of(step.status) not in _UNFINISHED)
                for step in self._progress.steps(name)
            ]
        except TransientError:
            return 0
        now = datetime.now(UTC)
        return sum(((each.ended or now) - each.started).total_seconds() for each in times if each.started)

    def _log(self, name: str) -> list[str]:
        try:
            return self._jobs.logs(name, -16_000)[0].splitlines()
        except RetrainerError as error:
            return [f"(The log could not be read: {error.cause})"]


def _request(batch: BatchRequest, data: str) -> JobRequest:
    """What `job list` knows the job by. Its deployment holds the code and the command."""
    assert batch.model.lineage is not None
    return JobRequest(
        pipeline=batch.spec.name,
        step="batch",
        parts={"deployment": batch.deployment, "data": data},
        code="",
        command="",
        bundled=True,
        assets={},
        environment=batch.model.lineage.environment,
        compute=Compute(name=batch.deployment, type="existing", max_jobs=1, has_gpu=False),
        timeout=batch_seconds(batch.spec),
        tags=batch.spec.tags,
    )


def _say(text: str) -> None:
    events.emit(events.Output(text))
