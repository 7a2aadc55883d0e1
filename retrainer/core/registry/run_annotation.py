"""Adds what the gate found to an MLflow run."""

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlflow import MlflowClient

# MLflow's UI shows this tag as the description, and lets people edit it.
_DESCRIPTION = "mlflow.note.content"
# Tells a description of ours, which the next verdict replaces, from a person's.
_OURS = "<!-- retrainer -->"


def annotate_run(client: "MlflowClient", run_id: str, metrics: Mapping[str, float], description: str) -> None:
    from mlflow.entities import Metric, RunTag

    now, before = int(time.time() * 1000), client.get_run(run_id).data.tags.get(_DESCRIPTION, _OURS)
    tags = [RunTag(_DESCRIPTION, f"{description}\n\n{_OURS}")] if before.endswith(_OURS) else []
    scores = [Metric(name, value, now, 0) for name, value in metrics.items()]
    client.log_batch(run_id, metrics=scores, tags=tags, synchronous=True)
