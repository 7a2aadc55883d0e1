"""What `retrainer doctor` finds. People paste it into bug reports, so its text is masked as it is made."""

import re
from collections.abc import Callable, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator

from retrainer.core.errors import explain
from retrainer.core.records import Record
from retrainer.core.records.formatting import without_secrets

# Starts the name of each smoke test's spec.
SMOKE_PREFIX = "retrainer-smoke-"

_LOG_LINES = 5
_GUID = re.compile(r"(?i)\b([0-9a-f]{8})(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b")
_MAILBOX = re.compile(r"[\w.+-]+@(?=[\w-]+\.\w)")


def _masked(text: str) -> str:
    """One line, with no password or signature, and with only the start of an account's id."""
    return " ".join(_MAILBOX.sub("****@", _GUID.sub(r"\1-****", without_secrets(text))).split())


Masked = Annotated[str, AfterValidator(_masked)]


class Check(Record):
    """One line of the report.

    Attributes:
        name: What was checked.
        status: `ok`, `warning`, `failed`, or `skipped` because an earlier check failed.
        detail: What was found.
        remedy: What to do about it.
    """

    name: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: Masked
    remedy: Masked | None = None


class Observation(Record):
    """What a check that did not fail has to say. With `warns`, a run may still go wrong."""

    detail: str
    remedy: str | None = None
    warns: bool = False

    @classmethod
    def of(cls, detail: str, warnings: Sequence[str]) -> Self:
        return cls(detail=" ".join([f"{detail}." if warnings else detail, *warnings]), warns=bool(warnings))


class Assumption(Record):
    """What a smoke test showed of one row of docs/azure-assumptions.md."""

    id: str
    claim: str
    status: Literal["confirmed", "refuted", "untested"]
    detail: Masked = ""


class SmokeCost(Record):
    """The most that a smoke test can cost. `max_cost` is None where the workspace gives no price."""

    name: str
    compute: str
    max_node_hours: float | None
    max_cost: float | None
    currency: str | None


class Diagnosis(Record):
    """The result of `retrainer doctor`."""

    ok: bool
    checks: tuple[Check, ...]
    versions: dict[str, str]
    smoke: SmokeCost | None = None
    assumptions: tuple[Assumption, ...] = ()


def failed_check(name: str, error: Exception) -> Check:
    if expected := explain(error):
        tail = " | ".join(expected.log.splitlines()[-_LOG_LINES:])
        detail = f"{expected.cause} Its log ends: {tail}" if tail else expected.cause
        return Check(name=name, status="failed", detail=detail, remedy=expected.remedy or None)
    # Its text may hold anything.
    detail = f"An unexpected {type(error).__name__} was raised."
    return Check(name=name, status="failed", detail=detail, remedy="`retrainer plan` may show more.")


def run_check(name: str, look: Callable[[], Observation | str]) -> Check:
    """`look` raises to fail. Even a bug is one line, so that the other checks still run."""
    try:
        found = look()
    except Exception as error:
        return failed_check(name, error)
    if isinstance(found, str):
        return Check(name=name, status="ok", detail=found)
    return Check(
        name=name, status="warning" if found.warns else "ok", detail=found.detail, remedy=found.remedy
    )
