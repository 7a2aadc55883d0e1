"""A model version's tags."""

import json

from retrainer.core.formatting import describe_origin, describe_rows_seen, describe_score
from retrainer.core.records import Lineage

SOURCE_TAG = "retrainer.source"
ENTRY_TAG = "retrainer.entry"
# Begins a version's tag, and a run's metric, that holds a score on the holdout.
HOLDOUT_PREFIX = "retrainer.holdout."


def version_description(lineage: Lineage) -> str:
    """One line, for the registry's list of versions."""
    facts = [describe_score(lineage) + " on the holdout" * bool(lineage.holdout)]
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
