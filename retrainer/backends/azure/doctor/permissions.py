"""What the caller may do, as ARM reports it, so that a missing role is found without trying a write."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from retrainer.backends.azure.client import arm
from retrainer.backends.azure.client.session import Session

_API_VERSION = "2022-04-01"


@dataclass(frozen=True)
class Permissions:
    """One grant for each role that the caller has at a scope. A role's exceptions hold only for that role."""

    grants: tuple[dict[str, Any], ...]

    def allow(self, action: str, *, data: bool = False) -> bool:
        given, withheld = ("dataActions", "notDataActions") if data else ("actions", "notActions")
        return any(
            _covers(grant.get(given) or (), action) and not _covers(grant.get(withheld) or (), action)
            for grant in self.grants
        )


def permissions_at(session: Session, scope: str) -> Permissions:
    """`scope` is a resource's ARM id."""
    path = f"{scope}/providers/Microsoft.Authorization/permissions?api-version={_API_VERSION}"
    return Permissions(tuple(arm.read_all(session, "read its own permissions", path)))


def _covers(patterns: Iterable[str], action: str) -> bool:
    """In Azure's patterns `a/*/b` also covers `a/b`."""
    expressions = (re.escape(each).replace(r"/\*/", "/(.*/)?").replace(r"\*", ".*") for each in patterns)
    return any(re.fullmatch(each, action, re.IGNORECASE) for each in expressions)
