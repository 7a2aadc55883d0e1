"""The spec's `triggers`: what starts a run that nobody typed."""

import re
from datetime import datetime
from difflib import get_close_matches
from functools import cache
from typing import Self
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import Field, field_validator, model_validator

from retrainer.core.spec.sections.base import Section, problem

_QUEUE_NAME = r"[a-z0-9](?:-?[a-z0-9]){2,62}"


class NewData(Section):
    # 0 leaves it to events.
    poll_seconds: float = Field(30, ge=0)
    settle_seconds: float = Field(60, ge=0)
    max_wait_seconds: float | None = Field(None, ge=0)
    queue: str | None = None

    @property
    def longest_wait(self) -> float:
        return 10 * self.settle_seconds if self.max_wait_seconds is None else self.max_wait_seconds

    @field_validator("queue")
    @classmethod
    def _names_a_queue(cls, given: str) -> str:
        if re.fullmatch(_QUEUE_NAME, given):
            return given
        if re.search("[?@;]", given):
            raise problem("a spec holds no secret. Name the queue, and set AZURE_STORAGE_CONNECTION_STRING.")
        url = urlsplit(given)
        if url.scheme != "https" or not url.hostname or not re.fullmatch(f".*/{_QUEUE_NAME}", url.path):
            raise problem("write https://ACCOUNT.queue.core.windows.net/NAME, or the queue's name.")
        return given

    @model_validator(mode="after")
    def _can_settle(self) -> Self:
        if self.longest_wait < self.settle_seconds:
            raise problem("this must be at least settle_seconds.", "max_wait_seconds")
        return self


class Schedule(Section):
    cron: str | None = None
    timezone: str = "UTC"

    @field_validator("cron")
    @classmethod
    def _comes_round(cls, given: str) -> str:
        from croniter import croniter

        text = " ".join(given.split())
        # Azure Functions puts the second first, and Prefect last. Only "every so many seconds" is clear.
        ambiguous = len(text.split()) > 5 and not re.fullmatch(r"(\* ){5}\S+", text)
        # Prefect takes no random, hashed or nearest-weekday field.
        if ambiguous or not croniter.is_valid(text) or re.search(r"(?i)\b[hr]\b|[\dl]w\b|\bw\d", text):
            raise problem('write minute, hour, day, month and weekday in quotes, as in "0 3 * * 1".')
        try:
            croniter(text, datetime.now()).get_next()
        except ValueError:
            raise problem("no date matches this.") from None
        return text

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        zones = _zones()
        if name not in zones:
            close = [zone for zone in zones if name.lower() in (zone.lower(), zone.lower().split("/")[-1])]
            like = (sorted(close) or get_close_matches(name, zones, n=1) or ["Europe/Berlin"])[0]
            raise problem(f"this is not a time zone. Write an IANA name, such as {like}.")
        return name


class Triggers(Schedule):
    switches = ("new_data",)

    new_data: NewData | None = None
    max_resumes: int = Field(3, ge=0)
    resume_seconds: float = Field(5, ge=0)


@cache
def _zones() -> set[str]:
    return available_timezones() - {"localtime", "Factory"}
