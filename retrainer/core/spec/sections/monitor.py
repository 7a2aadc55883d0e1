"""The spec's `monitor`: what is logged of the champion's predictions, and how they meet their labels."""

from pathlib import Path
from typing import Literal

from pydantic import field_validator

from retrainer.core.spec.sections.base import DataPath, Text, Texts, problem
from retrainer.core.spec.sections.triggers import Schedule
from retrainer.programs.prepare.time_window import parse_window
from retrainer.programs.reader.parts import is_pattern, parts_present


class Monitor(Schedule):
    cron: str | None = "0 6 * * *"
    key: Texts = ()
    labels: DataPath | None = None
    period: Literal["day", "week", "month"] = "week"
    # The column that puts a row in its period, in place of the time of its prediction.
    time: Text | None = None
    retain: Text = "180d"
    retrain: bool = False
    rollback: bool = False

    @property
    def retain_seconds(self) -> float:
        window = parse_window(self.retain)
        assert window is not None
        return window[0]

    @property
    def local_paths(self) -> list[Path]:
        if not isinstance(self.labels, Path):
            return []
        return list(parts_present(self.labels).values()) if is_pattern(self.labels) else [self.labels]

    @field_validator("retain")
    @classmethod
    def _a_length_of_time(cls, given: str) -> str:
        if not (window := parse_window(given)) or not window[1]:
            raise problem("write a length of time, such as 30d, 6mo or 1y.")
        return given
