"""The sizes past which a spec or a job file is refused, before anything is built from it."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from retrainer.core.errors import UsageError

MAX_BYTES = 1_000_000
MAX_DEPTH = 50
# These two count an anchor's content again for each alias of it.
MAX_VALUES, MAX_CHARACTERS = 50_000, 2 * MAX_BYTES
MAX_VALUE_CHARACTERS = 100_000
# Python cannot print a number of a few thousand digits.
MAX_DIGITS = 1000
_NUMBER = re.compile(r"[-+]?(0[xo][0-9a-fA-F_]+|(0b)?[0-9_:]+)")


class _Extent(NamedTuple):
    values: int = 0
    characters: int = 0
    depth: int = 0

    def holding(self, inner: "_Extent") -> "_Extent":
        depth = max(self.depth, inner.depth + 1)
        return _Extent(self.values + inner.values, self.characters + inner.characters, depth)


def check_size(name: object, length: int) -> None:
    if length > MAX_BYTES:
        raise UsageError(
            f"{name} is larger than the limit of {MAX_BYTES // 10**6} MB.",
            "Check that it is the right file. Data belongs in data.path.",
        )


def check_extent(name: str, events: Iterable[Any]) -> None:
    """`events` are a YAML parser's, which come one by one and follow no alias."""
    anchored: dict[str | None, _Extent] = {}
    opened: list[tuple[str | None, _Extent]] = [(None, _Extent())]
    values = characters = 0
    for event in events:
        kind, where = type(event).__name__, f"{name}, line {event.start_mark.line + 1}"
        if kind in ("MappingEndEvent", "SequenceEndEvent"):
            anchor, extent = opened.pop()
        elif kind == "AliasEvent":
            if any(event.anchor == each for each, _ in opened):
                raise UsageError(f"{where}: an alias stands inside its own anchor.", "Write the value out.")
            anchor, extent = None, anchored.get(event.anchor, _Extent(1))
        elif kind in ("ScalarEvent", "MappingStartEvent", "SequenceStartEvent"):
            anchor, extent = event.anchor, _Extent(1, len(getattr(event, "value", "")))
            _refuse_over(where, extent.characters, MAX_VALUE_CHARACTERS, "characters in one value")
            if kind == "ScalarEvent" and not event.style and _NUMBER.fullmatch(event.value):
                _refuse_over(where, extent.characters, MAX_DIGITS, "digits in one number")
        else:
            continue
        if not kind.endswith("EndEvent"):
            values, characters = values + extent.values, characters + extent.characters
            _refuse_over(where, len(opened) - 1 + extent.depth, MAX_DEPTH, "levels of nesting")
            _refuse_over(where, values, MAX_VALUES, "keys and values, with its aliases written out")
            _refuse_over(where, characters, MAX_CHARACTERS, "characters, with its aliases written out")
        if kind.endswith("StartEvent"):
            opened.append((anchor, extent))
        else:
            anchored[anchor], opened[-1] = extent, (opened[-1][0], opened[-1][1].holding(extent))


def _refuse_over(where: str, found: int, limit: int, what: str) -> None:
    if found > limit:
        raise UsageError(f"{where}: this is over the limit of {limit:,} {what}.", "Make it smaller.")
