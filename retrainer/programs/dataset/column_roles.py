"""Matches the spec's column names with the data's, and chooses the columns that decide the split."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..common.errors import InputError, suggest
from ..portable.cells.canonical import folded, name_key
from .read_options import Reading

# The version of the hash in `split_hash`.
SCHEME = 1
DEFAULT_FRACTION = 0.2
# A holdout in time order has at least this many rows, and fewer new rows than this are too few to judge.
ENOUGH_ROWS = 200


def enough_rows(total: int) -> float:
    return min(ENOUGH_ROWS, DEFAULT_FRACTION * total)


@dataclass(frozen=True)
class Forecast:
    """The spec's `forecasting`. Without a `season`, the times say what it is."""

    time: str
    horizon: int
    ids: tuple[str, ...] = ()
    known: tuple[str, ...] = ()
    season: int | None = None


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
    # The champion's columns keep every row on its side, and known, when a column is added or dropped.
    hashed_before: Sequence[str]
    # The other fields of a Reading, where they are set.
    settings: Mapping[str, Any] = field(default_factory=dict)
    key_before: str | None = None
    detect_key: bool = True
    time: str | None = None
    window: str | None = None
    # The version of a holdout file.
    holdout: str | None = None
    history: str | None = None
    weight: str | None = None
    detect_time: bool = True
    # Of the champion's data: its rows, its column of times, and the latest time in each column of dates.
    rows_before: int = 0
    time_before: str | None = None
    latest_before: Mapping[str, float] = field(default_factory=dict)
    cutoff_before: float | None = None
    row_id_before: str | None = None
    # For a changed recipe: the times up to which the champion's recipe has been trained, the latest first.
    rival_cutoffs: Sequence[float] = ()
    # The fields of a Forecast.
    forecast: Mapping[str, Any] | None = None

    @property
    def reading(self) -> Reading:
        return Reading(columns=self.columns, na_values=self.na_values, **self.settings)


@dataclass(frozen=True)
class Hints:
    """What the first rows say about columns that tell rows apart."""

    key: str | None = None
    # Row numbers and constants, which the next export may give other values.
    unsteady: Sequence[str] = ()


@dataclass(frozen=True)
class SplitChoice:
    """What only all the rows can say of the split. Rows after the `cutoff` are held out."""

    time: str | None = None
    cutoff: float | None = None
    entity: str | None = None
    # Later times are slips, and count as blank.
    horizon: float | None = None


@dataclass(frozen=True)
class Roles:
    """Names exactly as the data has them."""

    target: str
    drop: tuple[str, ...]
    # Rows that agree on these are one group.
    hashed: tuple[str, ...]
    key: str | None
    # Rows that agree on these are the same row.
    identity: tuple[str, ...]
    time: str | None = None
    window: str | None = None
    # Dropped, but left in the training part for validation.
    hidden: tuple[str, ...] = ()
    history: str | None = None
    weight: str | None = None
    cutoff: float | None = None
    # The column that names a row, if an entity has taken its place as the key.
    row_id: str | None = None
    horizon: float | None = None
    forecast: Forecast | None = None

    def split_by(self, choice: SplitChoice, *, keep_key: bool) -> Roles:
        roles = replace(self, time=choice.time, cutoff=choice.cutoff, horizon=choice.horizon)
        if choice.entity:
            roles = replace(roles, key=choice.entity, hashed=(choice.entity,), row_id=self.key)
        needed = {roles.key, roles.time, roles.weight} if keep_key else {roles.weight}
        return replace(roles, hidden=tuple(name for name in roles.drop if name in needed))


def find_column(wanted: str, names: Iterable[str], key: str) -> str:
    """The column that the spec key or flag `key` refers to, despite case and spaces."""
    known = list(names)
    if wanted in known:
        return wanted
    for plain in (folded, name_key):
        if len(matches := [name for name in known if plain(name) == plain(wanted)]) == 1:
            return matches[0]
    remedy = suggest(wanted, known, "columns")
    if all(re.fullmatch(r"column_\d+", name) for name in known):
        remedy = "The file seems to have no header row. Name its columns, in order, in data.columns."
    raise InputError(f"{key} names {wanted!r}, but the data has no such column.", remedy)


def check_usable(columns: Collection[str]) -> None:
    if not columns:
        raise InputError(
            "No column is left to learn from: each is constant, or an identifier.",
            "Supply columns of numbers, dates or categories, or give one a type in data.types.",
        )


def assign_roles(names: Sequence[str], options: Options, hints: Callable[[], Hints] = Hints) -> Roles:
    """`hints` reads rows, so it is called only where the champion's rule does not carry over."""
    target = find_column(options.target, names, "data.target")
    if options.forecast:
        return _forecast_roles(names, target, options, Forecast(**options.forecast))
    key = find_column(options.key, names, "split.key") if options.key else None
    time = find_column(options.time, names, "split.time") if options.time else None
    drop = {find_column(name, names, "data.drop") for name in options.drop}
    weight = find_column(options.weight, names, "data.weight") if options.weight else None
    if weight in (target, *filter(None, [key, time])):
        raise InputError(
            f"The weight {weight!r} cannot also be the target or decide the split.", "Copy the column."
        )
    drop |= {weight} if weight else set()
    for name in options.reading.types:
        find_column(name, names, "data.types")
    if target in drop or target in (key, time):
        raise InputError(
            f"The target {target!r} cannot be in data.drop or decide the split.", "Remove it there."
        )
    features = [name for name in names if name != target and name not in drop]
    present = {folded(name): name for name in names if name != target}
    earlier = [folded(name) for name in options.hashed_before]
    same = [present[name] for name in earlier] if all(name in present for name in earlier) else []
    # Two files may each number their rows from 1, so a key is never guessed for them.
    if key is None and options.detect_key and not options.holdout:
        key = present.get(folded(options.key_before or ""))
        if (
            key is None
            and not same
            and (found := hints().key) not in (target, time, weight)
            and set(features) - {found}
        ):
            key = found
    if not set(features) - {key}:
        raise InputError("The data has no column to learn from.", "Check its delimiter, and data.drop.")
    pictured = {find_column(n, names, "") for n, kind in options.reading.types.items() if kind == "image"}
    images = [name for name in features if name in pictured]
    identity = tuple(sorted(images or same or set(features) - set(hints().unsteady) or features))
    roles = Roles(
        target,
        tuple(sorted(drop)),
        (key,) if key else identity,
        key,
        identity,
        window=options.window,
        history=options.history,
        weight=weight,
        row_id=present.get(folded(options.row_id_before or "")) if key == options.key_before else None,
    )
    return roles.split_by(SplitChoice(time), keep_key=options.keep_key)


def _forecast_roles(names: Sequence[str], target: str, options: Options, asked: Forecast) -> Roles:
    """Every other column is dropped, since its future is not known."""

    def found(key: str, given: Sequence[str]) -> tuple[str, ...]:
        return tuple(find_column(name, names, key) for name in given)

    time = find_column(asked.time, names, "forecasting.time_column_name")
    ids = found("forecasting.time_series_id_column_names", asked.ids)
    known = found("forecasting.known_at_forecast_time", asked.known)
    used = [target, time, *ids, *known]
    found("data.types", list(options.reading.types))
    for name in (*used, *found("data.drop", options.drop)):
        if name in used and [*used, *found("data.drop", options.drop)].count(name) > 1:
            raise InputError(
                f"The spec gives {name!r} two parts to play.",
                "A column is one of the target, the time, an id, a known column, or in data.drop.",
            )
    drop, groups = tuple(sorted(set(names) - set(used))), ids or (time,)
    forecast = replace(asked, time=time, ids=ids, known=known)
    return Roles(
        target, drop, groups, None, groups, time, options.window, (), options.history, forecast=forecast
    )
