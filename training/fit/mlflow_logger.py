"""A trainer's MLflow run. With no tracking server named, nothing is logged."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import mlflow
from mlflow.entities import Metric, Param

# The most that Azure takes in one call.
_BATCH, _PARAMETERS = 250, 100
# Reports wait for each other, so that sending them takes at most this share of the time.
_SHARE = 0.1


class RunLog:
    def __init__(self, run: Any = None) -> None:
        self.run_id: str | None = run.info.run_id if run else None
        self._logged = set(run.data.params) if run else set()
        self._waiting: list[Metric] = []
        self._parameters: list[Param] = []
        self._last_step, self._last_time, self._due = -1, 0, 0.0
        self._warned = False

    def parameters(self, values: Mapping[str, Any]) -> None:
        """They go with the next metrics."""
        # A parameter cannot be logged twice, and Azure logs a trial's own in its own spelling.
        new = {name: value for name, value in values.items() if name not in self._logged}
        self._logged.update(new)
        self._parameters += [Param(name, str(value)) for name, value in new.items()]

    def report(self, step: int, metrics: Mapping[str, float]) -> None:
        """An outage of the tracking server must not end a job that is paid for, so these wait it out."""
        self._add(step, metrics)
        if (began := time.monotonic()) < self._due:
            return
        try:
            self._send()
        except Exception as error:
            if not self._warned:
                print(f"Note: Metrics could not be logged, and will be sent later ({type(error).__name__}).")
            self._warned = True
        self._due = began + (time.monotonic() - began) / _SHARE

    def conclude(self, metrics: Mapping[str, float]) -> None:
        """The last value of a metric is the one that ranks a job, so these come after every report."""
        self._add(self._last_step + 1, metrics)
        self._send()

    def _add(self, step: int, metrics: Mapping[str, float]) -> None:
        # Stores tell the last value by its step or by its time, so both rise.
        self._last_step, self._last_time = step, max(self._last_time + 1, int(time.time() * 1000))
        if self.run_id:
            self._waiting += [Metric(name, value, self._last_time, step) for name, value in metrics.items()]

    def _send(self) -> None:
        while self.run_id and (self._waiting or self._parameters):
            metrics = self._waiting[: _BATCH - len(parameters := self._parameters[:_PARAMETERS])]
            mlflow.MlflowClient().log_batch(self.run_id, metrics, parameters, synchronous=True)
            del self._waiting[: len(metrics)], self._parameters[: len(parameters)]


@contextmanager
def run_log(leads: bool) -> Iterator[RunLog]:
    if not leads or "MLFLOW_TRACKING_URI" not in os.environ:
        yield RunLog()
        return
    if os.environ["MLFLOW_TRACKING_URI"].startswith("sqlite:") and "AZURE_ML_OUTPUT_model" in os.environ:
        # A local job's supervisor starts and ends its run.
        yield RunLog(mlflow.MlflowClient().get_run(os.environ["MLFLOW_RUN_ID"]))
        return
    with mlflow.start_run() as run:
        yield RunLog(run)
