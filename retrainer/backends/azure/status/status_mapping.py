"""What Azure says of a job, in our terms. Pure functions."""

import json
import re
from collections.abc import Mapping
from datetime import datetime

from retrainer.backends.azure.client.errors import fields_named, redacted
from retrainer.backends.azure.documents import candidates_by_name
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
_LOG_TAIL = re.compile(r"Please check log file|(?<!Native) Error: (?=Traceback)|(?<=\d\.) Error: ")
_NO_ACCESS = re.compile(r"ScriptExecution\.\w+\.Authentication|NoIdentityOnCompute")


def status_of(status: object) -> Status:
    """Any other status, NotResponding and Unknown among them, may still end well."""
    return _STATUSES.get(str(getattr(status, "value", status)), "running")


def timed_out(started: datetime | None, ended: datetime | None, timeout: float | None) -> Failure | None:
    """Azure ends a job at its limit by cancelling it, and only the time tells that from a person's cancel."""
    if started and ended and timeout and (ended - started).total_seconds() >= timeout * _NEARLY:
        return Failure(kind="timeout", message=f"it was stopped at its timeout of {timeout:g} s")
    return None


def failure_from(report: str) -> Failure:
    """`report` holds the JSON of a failed job's error."""
    try:
        error = json.loads(report[report.index("{") :])
    except ValueError:
        error = None
    # What follows is the end of the script's log, which is shown apart and must not decide the kind.
    said = " ".join(dict.fromkeys(_LOG_TAIL.split(each)[0] for each in fields_named("message", error)))
    codes = " ".join(fields_named("code", error))
    message, text = redacted(said or codes).rstrip(". ") or "Azure gave no reason", f"{codes} {said}"
    if "preempt" in text.lower():
        return Failure(kind="lost", message=f"its node was taken back ({message})")
    if _NO_ACCESS.search(text):
        who = "it has no identity" if "NoIdentityOnCompute" in text else "storage refused its identity"
        return Failure(kind="access", message=f"it could not reach its data, since {who} ({message})")
    return Failure(
        kind="quota" if "quota" in text.lower() else "error",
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
        text = candidates_by_name(sweep).get(str(drawn[name]), str(drawn[name]))
        if distribution.values:
            inputs[name] = next((value for value in distribution.values if str(value) == text), drawn[name])
        else:
            whole = distribution.upper or (distribution.q and distribution.q.is_integer())
            inputs[name] = round(float(text)) if whole else float(text)
    return inputs
