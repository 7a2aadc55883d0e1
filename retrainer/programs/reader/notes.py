"""Collects repairs, so that one made in many columns or files is reported once."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..common.errors import listed


@dataclass
class _Entry:
    example: str
    subjects: dict[str, None] = field(default_factory=dict)
    count: int = 0


class Notes:
    def __init__(self) -> None:
        self._entries: dict[tuple[str, str], _Entry] = {}

    def add(self, subject: str, what: str, *, example: str = "", count: int = 0, remedy: str = "") -> None:
        """`subject` is a file or a column. `what` is our own text, and may hold {rows} or {cells}."""
        entry = self._entries.setdefault((what, remedy), _Entry(example))
        entry.subjects[subject] = None
        entry.count += count

    def lines(self) -> list[str]:
        found = []
        for (what, remedy), entry in self._entries.items():
            count, plural = f"{entry.count:,}", "" if entry.count == 1 else "s"
            text = what.replace("{rows}", f"{count} row{plural}").replace("{cells}", f"{count} cell{plural}")
            example = f" ({entry.example})" if entry.example else ""
            found.append(f"{listed(entry.subjects, 6)}: {text}{example}. {remedy}".strip())
        return found
