"""Holds the rows of docs/azure-assumptions.md to what a smoke test left in the workspace.

Each probe reads through the SDK, and not through the code that relies on the assumption.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from azure.ai.ml import MLClient
from azure.ai.ml.entities import Model

from retrainer.backends.azure.client import sdk_private
from retrainer.backends.azure.client.blobs import Blobs
from retrainer.backends.azure.client.errors import NotFoundError
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.doctor.cleanup import recent_jobs_of
from retrainer.backends.azure.provisioning.region import read_region
from retrainer.backends.azure.status.artifacts import BUILD_LOG, artifacts_of
from retrainer.backends.azure.storage_format import NAME_PROPERTY, PIPELINE_TAG
from retrainer.backends.azure.submission.submit import submit_job
from retrainer.core.errors import UsageError
from retrainer.core.records.diagnosis import Assumption, failed_check
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace


class _NotReachedError(Exception):
    """The smoke test did not come as far as the probe needs."""


class _Probes:
    """Each returns whether its assumption holds."""

    def __init__(self, workspace: Workspace, session: Session, name: str) -> None:
        self._workspace, self._session, self._name = workspace, session, name

    def second_put(self) -> bool:
        before = self._job("train")
        request = self._workspace.jobs.request(before.name)
        if self._is_refused(lambda: submit_job(self._session, before.name, request)):
            return True
        after = self._session.call("read the job", lambda client: client.jobs.get(before.name))
        return (after.status, _created(after)) == (before.status, _created(before))

    def properties_and_tags(self) -> bool:
        job = self._job("train", completed=False)
        self._workspace.jobs.tag(job.name, {"retrainer.probe": "seen"})
        tags = self._session.call("read the job", lambda client: client.jobs.get(job.name)).tags
        return (job.properties.get(NAME_PROPERTY), tags.get("retrainer.probe")) == (job.name, "seen")

    def list_by_tag(self) -> bool:
        name = self._job("train", completed=False).name
        listed = self._session.call("list the jobs", lambda c: [*filter(None, c.jobs.list(tag=PIPELINE_TAG))])
        return name in [job.name for job in listed]

    def history_times(self) -> bool:
        name = self._job("train").name
        run = self._session.call("read run history", lambda client: sdk_private.run_history(client, name))
        return bool(run.start_time_utc and run.end_time_utc and run.start_time_utc <= run.end_time_utc)

    def place_of_files(self) -> bool:
        names = Blobs(self._session).under(artifacts_of(self._job("train").name))
        places = (("outputs/", "/MLmodel"), ("user_logs/", "/std_log.txt"))
        return all(any(n.startswith(start) and n.endswith(end) for n in names) for start, end in places)

    def reads_artifacts(self) -> bool:
        job = self._workspace.jobs.get(self._job("score", completed=False).name)
        return not (job and job.failure and job.failure.kind == "access") and bool(self._job("score"))

    def metrics(self) -> bool:
        name = self._job("train").name
        return bool(
            self._session.call("read the run", lambda _: self._session.mlflow.get_run(name)).data.metrics
        )

    def trial_names(self) -> bool:
        return any(run.info.run_id.startswith(f"{self._job('sweep').name}_") for run in self._trials())

    def trial_inputs(self) -> bool:
        if not (runs := self._trials()):
            raise _NotReachedError
        return any('C"' in run.data.tags.get("hyperparameters", "") or "C" in run.data.params for run in runs)

    def image_builds(self) -> bool:
        job = self._job("train", completed=False)
        logs = Blobs(self._session).under(artifacts_of(job.name))
        if any(name.startswith("user_logs/") for name in logs):
            return True
        return not (job.status == "Failed" and f"azureml-logs/{BUILD_LOG}" in logs) and bool(
            self._job("train")
        )

    def quota_by_family(self) -> bool:
        if (region := read_region(self._session, str(self._session.workspace.location))) is None:
            raise _NotReachedError
        return any(len(region.quotas(size, spot=False)) == 2 for size in region.sizes)

    def endpoint_sizes(self) -> bool:
        if (region := read_region(self._session, str(self._session.workspace.location))) is None:
            raise _NotReachedError
        return any("mir" in size.uses for size in region.sizes)

    def registers_from_job(self) -> bool:
        # Registering is all that follows scoring.
        self._job("score")
        return bool(self._session.find("read the model", lambda client: client.models.get(self._name, "1")))

    def fixed_version(self) -> bool:
        before, other = self._model(), self._job("train").name
        if before.job_name == other:
            other = f"{self._job('sweep').name}_0"
        path = f"azureml://jobs/{other}/outputs/artifacts/paths/outputs/model/"

        def overwrite(client: MLClient) -> None:
            client.models.create_or_update(
                Model(name=self._name, version="1", type="mlflow_model", path=path)
            )

        if self._is_refused(lambda: self._session.call("overwrite a version", overwrite)):
            return True
        return bool(self._model().path == before.path)

    @cached_property
    def _jobs(self) -> list[Any]:
        return recent_jobs_of(self._session, self._name)

    def _is_refused(self, send: Callable[[], object]) -> bool:
        try:
            send()
        except NotFoundError:
            raise
        except UsageError:
            return True
        return False

    def _job(self, step: str, *, completed: bool = True) -> Any:
        for job in self._jobs:
            if job.name.startswith(f"{self._name}-{step}-") and (job.status == "Completed" or not completed):
                return job
        raise _NotReachedError

    def _trials(self) -> list[Any]:
        sweep, mlflow = self._job("sweep").name, self._session.mlflow

        def search(_: object) -> list[Any]:
            experiment = mlflow.get_run(sweep).info.experiment_id
            return list(mlflow.search_runs([experiment], f"tags.mlflow.parentRunId = '{sweep}'"))

        return self._session.call("search for the trials", search)

    def _model(self) -> Any:
        if found := self._session.find("read the model", lambda client: client.models.get(self._name, "1")):
            return found
        raise _NotReachedError


PROBES: dict[str, tuple[str, Callable[[_Probes], bool]]] = {
    "J1": ("A second PUT of a job starts no second job", _Probes.second_put),
    "J2": ("A job keeps its properties, and shares its tags with MLflow", _Probes.properties_and_tags),
    "J3": ("Jobs can be listed by a tag's key", _Probes.list_by_tag),
    "J4": ("Run history has a job's start and end", _Probes.history_times),
    "J5": ("Outputs and the log are in workspaceartifactstore", _Probes.place_of_files),
    "J6": ("A job can read another job's outputs", _Probes.reads_artifacts),
    "J7": ("A completed job's metrics can be read", _Probes.metrics),
    "S1": ("Trials are named after their sweep, and MLflow finds them", _Probes.trial_names),
    "S2": ("A trial's run has its inputs", _Probes.trial_inputs),
    "C1": ("The pinned image and packages build", _Probes.image_builds),
    "C2": ("Quota is listed by family and in total", _Probes.quota_by_family),
    "C3": ("The list of sizes says which ones endpoints take", _Probes.endpoint_sizes),
    "M1": ("A model can be registered from a job's path", _Probes.registers_from_job),
    "M2": ("A version's files cannot be replaced", _Probes.fixed_version),
}


def probe_assumptions(workspace: Workspace, session: Session, smoke: Spec) -> list[Assumption]:
    probes, found = _Probes(workspace, session, smoke.name), []
    for key, (claim, probe) in PROBES.items():
        try:
            status = {"status": "confirmed" if probe(probes) else "refuted"}
        except _NotReachedError:
            status = {"status": "untested", "detail": "what it needs was not made, or cannot be read"}
        except Exception as error:
            status = {"status": "untested", "detail": failed_check(key, error).detail}
        found.append(Assumption.model_validate({"id": key, "claim": claim, **status}))
    return found


def _created(job: Any) -> object:
    return job.creation_context.created_at
