"""What MLflow's UI and Azure ML Studio show of a version, and of the run that was judged."""

import json
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING

from retrainer.core.records import Lineage
from retrainer.core.records.formatting import describe_origin, describe_rows_seen, describe_score

SOURCE_TAG = "retrainer.source"
ENTRY_TAG = "retrainer.entry"
# Begins a version's tag, and a run's metric, that holds a score on the holdout.
HOLDOUT_PREFIX = "retrainer.holdout."
# MLflow's UI shows this tag as the description, and lets people edit it.
_DESCRIPTION = "mlflow.note.content"
# Tells a description of ours, which the next verdict replaces, from a person's.
_OURS = "<!-- retrainer -->"


def version_description(lineage: Lineage) -> str:
    """One line, for the registry's list of versions."""
    facts = [describe_score(lineage) + (" on the holdout" if lineage.holdout else "")]
    facts += [f"trained on {describe_rows_seen(lineage)}"] if lineage.data.task else []
    origin = describe_origin(lineage)
    how = origin if lineage.restores else f"promoted {origin}"
    return f"{how[0].upper()}{how[1:]}: {', '.join(facts)}."


def lineage_tags(lineage: Lineage) -> dict[str, str]:
    """The lineage as MLflow's UI and Azure ML Studio show and search it."""
    environment = lineage.environment
    return {
        **lineage.tags,
        SOURCE_TAG: lineage.source,
        **(
            {ENTRY_TAG: lineage.entry, "retrainer.restores": str(lineage.restores)}
            if lineage.restores
            else {}
        ),
        "retrainer.data_version": lineage.data.version,
        **({"retrainer.trained_on": describe_rows_seen(lineage)} if lineage.data.task else {}),
        **({"retrainer.refit_of": lineage.refit_of} if lineage.refit_of else {}),
        "retrainer.code": lineage.code,
        "retrainer.environment": environment.version,
        "retrainer.packages": json.dumps({"python": environment.python, **environment.resolved}),
        "retrainer.inputs": json.dumps(lineage.inputs),
        "retrainer.metric": lineage.metric,
        **({"retrainer.positive": lineage.data.positive} if lineage.data.positive else {}),
        **({} if lineage.threshold is None else {"retrainer.threshold": repr(lineage.threshold)}),
        **({"retrainer.approval": lineage.approval.model_dump_json()} if lineage.approval else {}),
        "retrainer.validation": json.dumps(lineage.validation),
        "retrainer.flow_run": lineage.flow_run,
        **{HOLDOUT_PREFIX + metric: repr(score) for metric, score in lineage.holdout.items()},
    }


if TYPE_CHECKING:
    from mlflow import MlflowClient


def annotate_run(client: "MlflowClient", run_id: str, metrics: Mapping[str, float], description: str) -> None:
    from mlflow.entities import Metric, RunTag

    now, before = int(time.time() * 1000), client.get_run(run_id).data.tags.get(_DESCRIPTION, _OURS)
    tags = [RunTag(_DESCRIPTION, f"{description}\n\n{_OURS}")] if before.endswith(_OURS) else []
    scores = [Metric(name, value, now, 0) for name, value in metrics.items()]
    client.log_batch(run_id, metrics=scores, tags=tags, synchronous=True)
