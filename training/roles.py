"""Matches the spec's column names with the data's, and chooses the columns that decide the split."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from .cells import folded
from .errors import InputError
from .reading import find_column


@dataclass(frozen=True)
class Options:
    """What a spec and its champion say about reading and splitting, with names as they were typed."""

    target: str
    key: str | None
    columns: Sequence[str]
    drop: Sequence[str]
    na_values: Sequence[str]
    fraction: float
    # The bundled trainer needs the key to keep an entity on one side of its validation.
    keep_key: bool
    # Hashing the champion's columns keeps every row on its side when a column is added or dropped.
    hashed_before: Sequence[str]


@dataclass(frozen=True)
class Roles:
    """Names exactly as the data has them."""

    target: str
    drop: tuple[str, ...]
    hashed: tuple[str, ...]


def assign_roles(names: Sequence[str], options: Options) -> Roles:
    target = find_column(options.target, names, "data.target")
    key = find_column(options.key, names, "split.key") if options.key else None
    drop = {find_column(name, names, "data.drop") for name in options.drop}
    if target in drop or target == key:
        raise InputError(f"The target {target!r} cannot be in data.drop or be split.key.", "Remove it there.")
    features = [name for name in names if name != target and name not in drop]
    if not set(features) - {key}:
        raise InputError("The data has no column to learn from.", "Check its delimiter, and data.drop.")
    if options.keep_key and key:
        drop.discard(key)
    present = {folded(name): name for name in names if name != target}
    earlier = [folded(name) for name in options.hashed_before]
    same = [present[name] for name in earlier] if all(name in present for name in earlier) else []
    return Roles(target, tuple(sorted(drop)), tuple(sorted([key] if key else same or features)))
