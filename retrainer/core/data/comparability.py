"""Neither model may have trained on a row that it is judged on."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from retrainer.core.records import Dataset, ModelVersion
from retrainer.programs.common.errors import listed
from retrainer.programs.portable.cells.canonical import folded


def why_incomparable(champion: ModelVersion, data: Dataset) -> str | None:
    """Why this holdout cannot judge the champion fairly, if it cannot."""
    if champion.lineage is None:
        return "retrainer did not register it, so the rows that it trained on are unknown"
    if champion.lineage.release:
        return "it was released from another workspace, which holds the rows that it trained on"
    then = champion.lineage.data
    if (why := why_another_target(then, data)) or data.task is None:
        return why
    if is_same_split(then, data) and _moved(then, data):
        return (
            "rows that it trained on are now held out, with a changed cell or key, so split.key must name a "
            "column that never changes"
        )
    return None


def is_same_split(then: Dataset, now: Dataset) -> bool:
    old, new, respelled = then.preparation.rule, now.preparation.rule, _respelled(then, now)
    same_hash = old.scheme == new.scheme and set(map(folded, old.columns)) == set(map(folded, new.columns))
    if old.time or new.time:
        same = folded(old.time or "") == folded(new.time or "")
    elif old.holdout or new.holdout:
        same = bool(same_hash and old.holdout and new.holdout)
    else:
        # A smaller fraction holds out a subset of the same rows.
        same = same_hash and new.fraction <= old.fraction
    return same and not respelled & ({new.time} if new.time else {*new.columns})


def row_matching(then: Dataset, now: Dataset) -> dict[str, Any] | None:
    """The columns by which a job finds the held-out rows that were trained on then, if one has to."""
    new, respelled = now.preparation.rule, _respelled(then, now)
    # The time of a row with a key may have changed.
    if is_same_split(then, now) and not (new.time and new.by_key and then.version != now.version):
        return None
    return {
        "time": None if new.time in respelled else new.time,
        "dated": now.time_is_date,
        "key": new.columns[0] if new.by_key and new.columns[0] not in respelled else None,
        "columns": [name for name in new.identity or new.columns if name not in respelled],
    }


def why_another_target(then: Dataset, data: Dataset) -> str | None:
    """Why a model of the earlier data does not predict today's target, if it does not."""
    if then.task is None or data.task is None:
        return None if then.task == data.task else "only one of the two was trained on data with a target"
    if (folded(then.preparation.target), then.task) != (folded(data.preparation.target), data.task):
        return f"it was trained for {then.task} of {then.preparation.target!r}"
    if _relabelled(then.labels, data.labels):
        return f"it was trained on the labels {listed(then.labels)}, and they are now {listed(data.labels)}"
    return None


def is_another_forecast(then: Dataset, now: Dataset) -> bool:
    """Whether the spec now asks for other series, another frequency or horizon, or fewer known columns."""

    def asked(data: Dataset) -> object:
        if (forecast := data.preparation.forecast) is None or data.series is None:
            return None
        names = (data.preparation.target, forecast.time, *sorted(forecast.ids, key=folded))
        return [*map(folded, names), data.series.step, data.series.season, forecast.horizon]

    before, today = (
        {*map(folded, each.preparation.forecast.known)} if each.preparation.forecast else set()
        for each in (then, now)
    )
    return asked(then) != asked(now) or not before <= today


def _moved(then: Dataset, now: Dataset) -> bool:
    """Whether rows that were trained on are held out now, and are the same but for a cell or two."""
    if then.profile is None or now.profile is None:
        return False
    old, new = then.profile.witnesses, now.profile.witnesses
    shared = [(old.columns.index(n) + 1, new.columns.index(n) + 1) for n in old.columns if n in new.columns]
    for anchor in old.rows.keys() & new.rows.keys():
        values = old.rows[anchor].keys() & new.rows[anchor].keys()
        pairs = [[bytes.fromhex(side.rows[anchor][value]) for side in (old, new)] for value in values]
        pairs = [pair for pair in pairs if not pair[0][0]]
        # Any two rows agree on a column that is mostly one value.
        telling = [
            (i, j)
            for i, j in shared
            if pairs and max(Counter(was[i] for was, _ in pairs).values()) < 0.7 * len(pairs)
        ]
        least, trained = max(3, 0.7 * len(telling)), len(pairs)
        moved = sum(row[0] and sum(was[i] == row[j] for i, j in telling) >= least for was, row in pairs)
        if moved >= max(5, 0.4 * now.preparation.rule.fraction * trained):
            return True
    return False


def is_overtaken(data: Dataset, versions: Sequence[ModelVersion]) -> ModelVersion | None:
    """The champion, if other data was read for it after this was."""
    then = versions[-1].lineage.data if versions and versions[-1].lineage else None
    later = then and then.taken and data.taken and then.taken > data.taken and then.version != data.version
    return versions[-1] if later else None


def _respelled(then: Dataset, now: Dataset) -> set[str]:
    """The columns whose same cells may give other values. Another dialect gives the same."""
    before = {folded(name): column for name, column in then.profile.columns.items()} if then.profile else {}
    found = set()
    for name, column in now.profile.columns.items() if now.profile else ():
        was = before.get(folded(name), column)
        turned = len({was.convention, column.convention} - {None}) > 1 and (was.assumed or column.assumed)
        retyped = was.type != column.type and was.missing < then.rows and column.missing < now.rows
        if turned or (retyped and (was.respelled or column.respelled)):
            found.add(name)
    return found


def _relabelled(then: dict[str, int], now: dict[str, int]) -> bool:
    """Whether classes were renamed, so that right answers would count as wrong. A new class is fair."""
    new = now.keys() - then.keys()
    if set(map(folded, new)) & set(map(folded, then)):
        return True
    # Rare classes come and go in a moving window of data.
    return bool(then.keys() - now.keys()) and sum(now[label] for label in new) > 0.01 * sum(now.values())
