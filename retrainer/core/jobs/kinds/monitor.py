"""The job that joins the prediction log with its labels, and measures each period."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from retrainer.core.base.hashing import digest
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.requests import program_request, variables_of
from retrainer.core.records import Asset, JobRequest, Lineage
from retrainer.core.workspace.store import Files, keep_options

# In its fingerprint. Raise it when the same log would give another summary.
REVISION = 3


def monitoring_request(
    context: RunContext,
    files: Mapping[str, Files],
    trained: Mapping[int, Lineage],
    options: Mapping[str, Any],
    compared: Sequence[Lineage] = (),
) -> JobRequest:
    """`files` are the log and the labels. The rows that the versions in `trained` have seen get no label.

    Nor are the rows that the `compared` models have seen set aside for a rival.
    """
    spec, workspace, data = context.spec, context.workspace, context.data
    assets = {name: each.asset for name, each in files.items()}
    assets |= {"schema": data.asset("schema"), "holdout": data.asset("holdout")}
    assets |= {f"trained_{version}": each.trained_on for version, each in trained.items()}
    assets |= {f"seen_{number}": each.trained_on for number, each in enumerate(compared)}
    stamps = {name: dict(each.stamps) for name, each in files.items()}
    return program_request(
        spec,
        "monitor",
        "monitor_job",
        parts={"files": digest(stamps), "options": digest(options), "dataset": data.id, "revision": REVISION},
        assets=assets | {"options": keep_options(workspace.store, spec.name, json.dumps(options))},
        environment=workspace.resources.reader_environment(spec),
        compute=context.compute,
    )


def rival_request(context: RunContext, model: Lineage, job: str, file: str, rows: str) -> JobRequest:
    """The model predicts a file of the monitor `job`, in its own environment. `rows` is that file's hash."""
    classes = {"classes": json.dumps(given)} if (given := model.class_settings) else {}
    return program_request(
        context.spec,
        "score",
        "predict",
        parts={"model": model.source, "logged": rows},
        assets={
            "model": Asset(kind="model", id=model.source),
            "data": Asset(kind="output", id=f"{job}/predictions/{file}"),
            "schema": model.data.asset("schema"),
        },
        settings=classes,
        environment=model.environment,
        variables=variables_of(context.spec),
        compute=context.compute,
    )
