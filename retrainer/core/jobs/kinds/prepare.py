"""The job that reads and splits data where it lives, if that is not this machine."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from retrainer.core.base.hashing import digest
from retrainer.core.data.preparation import REVISION
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.fingerprint import SCHEME
from retrainer.core.jobs.requests import program_request
from retrainer.core.records import Asset, JobRequest
from retrainer.core.workspace.store import keep_options
from retrainer.programs.dataset.column_roles import Options


def preparing_parts(version: str, options: Options) -> dict[str, Any]:
    asked = {name: value for name, value in asdict(options).items() if name != "forecast" or value}
    return {"data": version, "preparation": digest([REVISION, SCHEME, asked])}


def preparing_request(
    context: RunContext, version: str, options: Options, assets: dict[str, Asset], files: Sequence[str] | None
) -> JobRequest:
    """`assets` holds the `data` and any `holdout` file. Of a folder, the job reads only `files`."""
    spec, workspace = context.spec, context.workspace
    told = json.dumps(asdict(options) | ({} if files is None else {"files": files}))
    return program_request(
        spec,
        "prepare",
        "prepare_job",
        parts=preparing_parts(version, options),
        assets=assets | {"options": keep_options(workspace.store, spec.name, told)},
        environment=workspace.resources.reader_environment(spec),
        compute=context.compute,
        output="parts",
    )
