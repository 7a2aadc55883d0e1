"""The spec's `notify`: who hears of a run's end."""

import re
from typing import Literal, get_args

from pydantic import Field, field_validator

from retrainer.core.spec.sections.base import Section, Texts, nearest, problem

Kind = Literal[
    "promoted",
    "kept",
    "awaiting_approval",
    "degraded",
    "suspect_inputs",
    "failed",
    "overdue",
    "abandoned",
    "disk_low",
]


class Notify(Section):
    blocks: Texts = ()
    webhook: str | None = None
    events: Texts = get_args(Kind)
    overdue_days: float | None = Field(None, gt=0)

    @property
    def variable(self) -> str | None:
        """The environment variable that holds the webhook's URL."""
        return self.webhook.removeprefix("env:") if self.webhook and self.webhook.startswith("env:") else None

    @field_validator("blocks")
    @classmethod
    def _slugs(cls, slugs: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"[a-z0-9-]+/[a-z0-9-]+", slug) for slug in slugs):
            raise problem("write a block's type and name, as in slack-webhook/ml-team.")
        return slugs

    @field_validator("webhook")
    @classmethod
    def _holds_no_secret(cls, given: str) -> str:
        if re.fullmatch(r"env:[A-Za-z_]\w*", given):
            return given
        if not re.fullmatch(r"https?://[^\s/]+\S*", given):
            raise problem("write a URL, or env:NAME for a variable that holds one.")
        if re.search(r"[?@]|://(hooks\.slack\.com|discord(app)?\.com|[^/]*\.webhook\.office\.com)/", given):
            raise problem("this URL may hold a secret. Put it in a variable, and write env:NAME.")
        return given

    @field_validator("events")
    @classmethod
    def _known_kinds(cls, kinds: tuple[str, ...]) -> tuple[str, ...]:
        for kind in kinds:
            if kind not in get_args(Kind):
                raise problem(f"{kind!r} is not an event. {nearest(kind, get_args(Kind))}")
        return kinds
