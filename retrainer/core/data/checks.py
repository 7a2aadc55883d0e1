"""Judges data before anything is paid for: by itself, and beside what the champion was trained on."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from retrainer.core.data.comparability import is_another_forecast, why_another_target
from retrainer.core.errors import UsageError
from retrainer.core.records import ColumnProfile, Dataset, ModelVersion, Profile
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.data import Checks
from retrainer.programs.common.date_parts import is_date_part
from retrainer.programs.common.errors import listed
from retrainer.programs.portable.cells.canonical import folded

Findings = Iterator[tuple[str, str]]

_SHOWN = 8


def check_data(spec: Spec, data: Dataset, versions: Sequence[ModelVersion]) -> list[str]:
    """The notes and warnings to show. Raises UsageError if a check stops the run."""
    found, champion = _findings(spec, data, versions), versions[-1].lineage if versions else None
    actions = spec.data.checks.model_dump()
    if actions["leaks"] == "auto":
        then = champion.data if champion and not why_another_target(champion.data, data) else None
        actions["leaks"] = "stop" if has_new_leak(then, data) else "warn"
    if stops := [(check, text) for check, text in found if actions[check] == "stop"]:
        flags = " ".join(f"--set data.checks.{check}=warn" for check, _ in stops)
        raise UsageError(
            " ".join(text for _, text in stops),
            "No model was trained or replaced. If this is meant, add this to the command, or to Overrides on "
            f"the run form: {flags}",
        )
    warnings = [text for check, text in found if actions[check] == "warn"]
    return [
        *data.notes,
        *(data.unused_notes if spec.train.bundled and not spec.data.features else ()),
        *warnings,
    ]


def _findings(spec: Spec, data: Dataset, versions: Sequence[ModelVersion]) -> list[tuple[str, str]]:
    found = [
        each for each in data.findings.items() if each[0] != "rare_classes" or data.task == "classification"
    ]
    champion = versions[-1].lineage if versions else None
    if champion is None or champion.data.id == data.id or None in (champion.data.task, data.task):
        return found
    if is_another_forecast(champion.data, data):
        return found
    # Going back to data that a version was trained on is no accident of an export.
    if not any(each.lineage and each.lineage.data.version == data.version for each in versions):
        found += _row_count(champion.data, data, spec.data.checks)
    found += _columns(champion.data, data)
    if champion.data.profile and data.profile:
        found += _values(champion.data, data, _paired(champion.data.profile, data), spec.data.checks)
    return found


def _row_count(then: Dataset, now: Dataset, checks: Checks) -> Findings:
    counts = f"The data has {now.rows:,} rows with a target, where the champion's had {then.rows:,}"
    time = then.preparation.rule.time or ""
    if now.rows < checks.min_row_ratio * then.rows:
        yield "row_count", f"{counts}, so the export may be truncated."
    elif now.rows < 0.9 * then.rows and (now.latest.get(time, math.inf) < then.latest.get(time, -math.inf)):
        yield "row_count", f"{counts}. The latest by {time!r} are gone, so the export seems truncated."
    elif now.rows < then.rows and then.profile and now.profile:
        old, new = then.profile.checkpoints, now.profile.checkpoints
        # Not up to the last row, which may itself be cut.
        if (last := max((old.keys() & new.keys()) - {now.rows}, default=0)) and old[last] == new[last]:
            yield "row_count", f"{counts}. They are that data's first rows, so the export seems truncated."


def _columns(then: Dataset, now: Dataset) -> Findings:
    present, known = set(map(folded, now.columns)), set(map(folded, then.columns))
    if missing := [n for n in then.features if n not in then.unused and folded(n) not in present]:
        yield "missing_columns", f"The data lacks columns that the champion uses: {listed(missing)}."
    if new := [name for name in now.features if folded(name) not in known]:
        yield "new_columns", f"The data has columns that the champion's had not: {listed(new)}."


def _paired(then: Profile, now: Dataset) -> dict[str, tuple[ColumnProfile, ColumnProfile]]:
    assert now.profile is not None
    before = {folded(name): column for name, column in then.columns.items()}
    names = [name for name in (now.preparation.target, *now.features) if folded(name) in before]
    return {name: (before[folded(name)], now.profile.columns[name]) for name in names}


def _values(
    then: Dataset, now: Dataset, pairs: dict[str, tuple[ColumnProfile, ColumnProfile]], checks: Checks
) -> Findings:
    retyped, blanker, drifted = [], [], {}
    for name, (old, new) in pairs.items():
        was, blank = old.missing / then.rows, new.missing / now.rows
        if blank - was > checks.max_blank_increase:
            blanker.append(f"{name!r} from {was:.0%} to {blank:.0%}")
        if old.type != new.type and max(was, blank) < 1:
            retyped.append(f"{name!r} from {old.type} to {new.type}")
        elif (
            old.sampled
            and new.sampled
            and not now.series
            and not is_of_the_calendar(name, new)
            and (moved := drift(old, new)) > max(checks.max_drift, _noise(old, new))
        ):
            drifted[f"{name!r} by {moved:.2f}"] = moved
    if retyped:
        yield "retyped_columns", f"Columns have changed type since the champion's data: {_some(retyped)}."
    if blanker:
        yield "blanks", f"Blanks have jumped since the champion's data: {_some(blanker)}."
    if drifted:
        worst = sorted(drifted, key=lambda text: -drifted[text])
        yield "drift", f"Columns have drifted from the champion's data, on a scale to 1: {_some(worst)}."


def is_of_the_calendar(name: str, column: ColumnProfile) -> bool:
    """Such a column moves with the time of year, which is no drift."""
    return is_date_part(name, *column.bounds)


def drift(old: ColumnProfile, new: ColumnProfile) -> float:
    """The Kolmogorov-Smirnov distance for numbers, and the total variation distance for categories."""
    if old.quantiles:
        a, b = old.quantiles, new.quantiles
        return max(abs(bisect_right(a, x) / len(a) - bisect_right(b, x) / len(b)) for x in (*a, *b))

    def gap(key: str) -> float:
        # A category that a full list lacks may be as common as that list's last.
        sides = [(side.shares, other.shares) for side, other in ((old, new), (new, old))]
        shares = [
            own.get(key, min(other.get(key, 0), *own.values()) if sum(own.values()) < 0.995 else 0)
            for own, other in sides
        ]
        return shares[0] - shares[1]

    gaps = [gap(key) for key in old.shares.keys() | new.shares.keys()]
    return max(sum(each for each in gaps if each > 0), -sum(each for each in gaps if each < 0))


def _noise(old: ColumnProfile, new: ColumnProfile) -> float:
    """About the most that two samples of one population differ by, once in a thousand times."""
    spread = math.sqrt(1 / old.sampled + 1 / new.sampled)
    return 1.95 * spread + 0.02 if old.quantiles else (1.2 + 0.4 * math.sqrt(len(old.shares))) * spread


def _some(items: list[str]) -> str:
    return ", ".join(items[:_SHOWN]) + (f" and {len(items) - _SHOWN} more" if len(items) > _SHOWN else "")


def has_new_leak(then: Dataset | None, now: Dataset) -> bool:
    """Whether a column gives the target away, with proof or as a newcomer, that did not for the champion."""
    if then is None:
        return bool(now.proven_leaks)
    newcomers = set(map(folded, now.leaks)) - set(map(folded, then.features))
    suspects = {*map(folded, now.proven_leaks), *newcomers}
    return then.version != now.version and not suspects <= set(map(folded, _leaking(then)))


def leaks_left_behind(then: Dataset, now: Dataset) -> list[str]:
    """The leaking columns that the champion was trained on, and that are no features today."""
    return [name for name in _leaking(then) if folded(name) not in map(folded, now.features)]


def disqualifying_columns(spec: Spec, then: Dataset, now: Dataset) -> list[str]:
    """Those, since no honest model beats a leak. Under `auto`, any feature in data.drop may be one."""
    rule, dropped = (
        then.preparation.rule,
        set(map(folded, spec.data.drop if spec.promote.when == "auto" else ())),
    )
    unused = {*then.unused, *(rule.columns if rule.by_key else ())}
    used = (name for name in then.features if name not in unused and folded(name) in dropped)
    return list(dict.fromkeys([*leaks_left_behind(then, now), *used]))


def _leaking(data: Dataset) -> list[str]:
    return [*data.leaks, *(data.new_rows.leaks if data.new_rows else ())]
