"""The job that joins the prediction log with its labels, and measures each period."""

import json
from collections.abc import Mapping
from typing import Any

from retrainer.core.base.hashing import digest
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.requests import program_request
from retrainer.core.records import JobRequest, Lineage
from retrainer.core.workspace.store import Files, keep_options

# In its fingerprint. Raise it when the same log would give another summary.
REVISION = 3


def monitoring_request(
    context: RunContext,
    files: Mapping[str, Files],
    trained: Mapping[int, Lineage],
    options: Mapping[str, Any],
) -> JobRequest:
    """`files` are the log and the labels. The rows that the versions in `trained` have seen get no label."""
    spec, workspace, data = context.spec, context.workspace, context.data
    assets = {name: each.asset for name, each in files.items()}
    assets |= {"schema": data.asset("schema"), "holdout": data.asset("holdout")}
    assets |= {f"trained_{version}": each.trained_on for version, each in trained.items()}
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
