"""One MLflow run for each job and trial."""

import math
import time
from collections.abc import Callable, Mapping
from functools import cached_property, wraps
from pathlib import Path
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from retrainer.backends.local.mlflow_store.database import open_client, path_of, uri_of
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import locked
from retrainer.core.base.loopback import no_proxy_with_loopback
from retrainer.core.errors import TransientError, explain
from retrainer.core.records import JobRequest, JobState, Status, Trial
from retrainer.core.records.jobs import STEP_TAG
from retrainer.core.registry.mlflow_tags import annotate_run
from retrainer.core.spec.sections.base import Scalar

if TYPE_CHECKING:
    from mlflow import MlflowClient

    from retrainer.backends.local.mlflow_store.tracking_proxy import TrackingServer

P = ParamSpec("P")
R = TypeVar("R")

PATIENCE_SECONDS = 3600
# MLflow keeps an infinite metric as the largest float.
_STORED_INFINITY = 1.79e308
_RUN_STATUS = {"completed": "FINISHED", "failed": "FAILED", "cancelled": "KILLED"}


def _retry_while_locked(method: Callable[P, R]) -> Callable[P, R]:
    """Waits out a program that has the database locked. Giving up would throw a finished job away."""

    @wraps(method)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return method(*args, **kwargs)
            except Exception as error:
                if not isinstance(explain(error), TransientError) or time.monotonic() > deadline:
                    raise
            time.sleep(1)

    return call


class Tracker:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        # Of each run that this has started.
        self._experiments: dict[str, str] = {}

    @cached_property
    def _client(self) -> "MlflowClient":
        return open_client(self._layout)

    @cached_property
    def _server(self) -> "TrackingServer":
        from retrainer.backends.local.mlflow_store.tracking_proxy import TrackingServer

        return TrackingServer(self._layout, self._client)

    def server_pid(self) -> int:
        """0 if it has none."""
        return self._server.pid if "_server" in vars(self) else 0

    def has_lost_its_server(self) -> bool:
        return "_server" in vars(self) and self._server.has_ended()

    @_retry_while_locked
    def start_run(self, request: JobRequest, name: str, parent: str | None = None) -> str:
        tags = request.tags | {
            "retrainer.job": name,
            "retrainer.step": "trial" if parent else request.step,
            "retrainer.code": request.code,
            "retrainer.environment": request.environment.version,
        }
        if "data" in request.parts:
            tags["retrainer.data_version"] = request.parts["data"]
        if parent:
            tags["mlflow.parentRunId"] = parent
        title = name if parent else tags.get(STEP_TAG, name)
        info = self._client.create_run(self.experiment(request.pipeline), tags=tags, run_name=title).info
        self._experiments[info.run_id] = info.experiment_id
        return str(info.run_id)

    @_retry_while_locked
    def replace_run(self, request: JobRequest, run_id: str) -> str:
        """An empty run in its place, for a command that starts again and would log everything twice."""
        run = self._client.get_run(run_id)
        if run.info.lifecycle_stage == "active":
            self._client.delete_run(run_id)
        return self.start_run(
            request, run.data.tags["retrainer.job"], run.data.tags.get("mlflow.parentRunId")
        )

    @_retry_while_locked
    def variables(self, run_id: str, *, direct: bool, registers: bool = False) -> dict[str, str]:
        """What points a command at its run. Only our own code, forked, may open the database itself."""
        experiment = self._experiments.get(run_id) or self._client.get_run(run_id).info.experiment_id
        access = (
            {"MLFLOW_TRACKING_URI": uri_of(self._layout.database)}
            if direct
            else {
                "MLFLOW_TRACKING_URI": self._server.uri,
                "MLFLOW_TRACKING_TOKEN": self._server.token_for(run_id, registers=registers),
                "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
                **dict.fromkeys(("no_proxy", "NO_PROXY"), no_proxy_with_loopback()),
            }
        )
        return access | {"MLFLOW_RUN_ID": run_id, "MLFLOW_EXPERIMENT_ID": experiment}

    @_retry_while_locked
    def finish_run(
        self, run_id: str, status: Status, inputs: Mapping[str, Scalar]
    ) -> dict[str, float | None]:
        """Ends the run and returns its metrics."""
        from mlflow.entities import Param

        run = self._client.get_run(run_id)
        # A run that was deleted in MLflow's UI takes no more writes.
        if run.info.lifecycle_stage == "active":
            # Only now, since a parameter cannot be logged twice and the script may spell it differently.
            unlogged = [
                Param(name, str(value)[:6000])
                for name, value in inputs.items()
                if name not in run.data.params
            ]
            if unlogged:
                self._client.log_batch(run_id, params=unlogged)
            self._client.set_terminated(run_id, _RUN_STATUS[status])
        return {
            name: value if abs(value) < _STORED_INFINITY else None for name, value in run.data.metrics.items()
        }

    @_retry_while_locked
    def record_best(self, run_id: str, metric: str, best: Trial) -> None:
        if best.score is not None and self._client.get_run(run_id).info.lifecycle_stage == "active":
            self._client.log_metric(run_id, metric, best.score)
            self._client.set_tag(run_id, "retrainer.best_trial", best.name)

    @_retry_while_locked
    def reports(self, run_id: str, metric: str) -> list[float]:
        """Each value that the run has logged for it, in order."""
        history = self._client.get_metric_history(run_id, metric)
        history.sort(key=lambda each: (each.timestamp, each.step))
        return [each.value if abs(each.value) < _STORED_INFINITY else math.nan for each in history]

    @_retry_while_locked
    def adopt(self, run_id: str, name: str, parent: str) -> None:
        """Moves a trial's run to its sweep's next attempt."""
        if self._client.get_run(run_id).info.lifecycle_stage == "active":
            for key, value in {
                "mlflow.parentRunId": parent,
                "mlflow.runName": name,
                "retrainer.job": name,
            }.items():
                self._client.set_tag(run_id, key, value)

    def attach(self, run_id: str, folder: Path, place: str) -> None:
        self._client.log_artifacts(run_id, str(folder), place)

    def annotate(self, run_id: str, metrics: Mapping[str, float], description: str) -> None:
        annotate_run(self._client, run_id, metrics, description)

    def close_abandoned(self, state: JobState) -> None:
        if state.run_id:
            self.finish_run(state.run_id, state.status, {})
        for trial in state.trials:
            if trial.run_id and trial.status == "cancelled":
                self.finish_run(trial.run_id, trial.status, trial.inputs)

    @_retry_while_locked
    def logged_models(self, run_id: str) -> list[Path]:
        """Folders that may hold a model that the run logged, the latest first."""
        info = self._client.get_run(run_id).info
        models = self._client.search_logged_models([info.experiment_id], f"source_run_id = '{run_id}'")
        latest_first = sorted(models, key=lambda model: model.creation_timestamp, reverse=True)
        # MLflow 2 logs a model among the run's artifacts.
        uris = [*(model.artifact_location for model in latest_first), info.artifact_uri]
        return [path_of(uri) for uri in uris]

    def experiment(self, name: str) -> str:
        """Its id. It is made if it is missing."""
        with locked(self._layout.lock("experiments")):
            experiment = self._client.get_experiment_by_name(name)
            if experiment is None:
                # Without the tag, MLflow's UI takes it for an experiment of traces, and hides its runs.
                kind = {"mlflow.experimentKind": "custom_model_development"}
                return self._client.create_experiment(name, (self._layout.artifacts / name).as_uri(), kind)
            if experiment.lifecycle_stage != "active":
                self._client.restore_experiment(experiment.experiment_id)
            return str(experiment.experiment_id)
