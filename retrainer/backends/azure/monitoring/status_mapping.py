"""What Azure says of a job, in our terms. Pure functions."""

import json
import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from retrainer.backends.azure.client.errors import redacted
from retrainer.core.records import Failure, Status, SweepRequest
from retrainer.core.spec.sections.base import Scalar

_STATUSES: dict[str, Status] = {
    **dict.fromkeys(("NotStarted", "Starting", "Provisioning", "Preparing", "Queued"), "queued"),
    "Completed": "completed",
    "Failed": "failed",
    "Canceled": "cancelled",
}
# Azure's clock for the limit and the times that it reports need not start at the same moment.
_NEARLY = 0.97


def status_of(status: object) -> Status:
    """Any other status, NotResponding and Unknown among them, may still end well."""
    return _STATUSES.get(str(getattr(status, "value", status)), "running")


def timed_out(started: datetime | None, ended: datetime | None, timeout: float | None) -> Failure | None:
    """Azure ends a job at its limit by cancelling it, and only the time tells that from a person's cancel."""
    if started and ended and timeout and (ended - started).total_seconds() >= timeout * _NEARLY:
        return Failure(kind="timeout", message=f"it was stopped at its timeout of {timeout:g} s")
    return None


def failure_from(report: str) -> Failure:
    """`report` is the text of the error that streaming a failed job raises."""
    try:
        error = json.loads(report[report.index("{") :])
        error = error.get("error") or error
    except ValueError:
        return Failure(kind="error", message="Azure gave no reason")
    codes = " ".join(_codes(error)).lower()
    # What follows is the end of the script's log, which is shown apart and must not decide the kind.
    message = redacted(re.split(r"Please check log file| Error: ", str(error.get("message") or codes))[0])
    message = message.rstrip(". ") or "Azure gave no reason"
    if "preempt" in f"{codes} {message}".lower():
        return Failure(kind="lost", message=f"its node was taken back ({message})")
    return Failure(
        kind="quota" if "quota" in f"{codes} {message}".lower() else "error",
        message=message,
        out_of_memory=bool(re.search(r"(?i)(lack|out) of memory|code 137", message)),
    )


def sampled_inputs(
    sweep: SweepRequest, tags: Mapping[str, str], params: Mapping[str, str]
) -> dict[str, Scalar]:
    """A trial's inputs, typed as the spec has them, from its `hyperparameters` tag or its parameters."""
    try:
        drawn = {name.lstrip("-"): value for name, value in json.loads(tags["hyperparameters"]).items()}
    except (KeyError, ValueError, AttributeError):
        drawn = dict(params)
    inputs: dict[str, Scalar] = {}
    for name, distribution in sweep.search_space.items():
        if name not in drawn:
            continue
        text = str(drawn[name])
        if distribution.values:
            inputs[name] = next((value for value in distribution.values if str(value) == text), drawn[name])
        else:
            whole = distribution.upper or (distribution.q and distribution.q.is_integer())
            inputs[name] = round(float(text)) if whole else float(text)
    return inputs


def _codes(error: Any) -> list[str]:
    if not isinstance(error, dict):
        return []
    return [str(error.get("code") or ""), *_codes(error.get("inner_error") or error.get("innerError"))]
