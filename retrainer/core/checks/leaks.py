"""Follows leaking columns from the champion's data to today's."""

from retrainer.core.records import Dataset
from retrainer.training.common.cells import folded


def has_new_leak(then: Dataset, now: Dataset) -> bool:
    """Whether a column gives the target away that did not in the champion's data."""
    if "leaks" not in now.findings or then.version == now.version:
        return False
    if now.leaks is None:
        return "leaks" not in then.findings
    return not set(map(folded, now.leaks)) <= set(map(folded, leaking_features(then)))


def leaks_left_behind(then: Dataset, now: Dataset) -> list[str]:
    """The leaking columns that the champion was trained on, and that are no features today."""
    if then.leaks is None and "leaks" in now.findings:
        return []
    return [name for name in leaking_features(then) if folded(name) not in map(folded, now.features)]


def leaking_features(data: Dataset) -> list[str]:
    """For data that was prepared without listing its leaks, any feature may be the one that was found."""
    if data.leaks is None:
        return list(data.features) if "leaks" in data.findings else []
    return list(dict.fromkeys([*data.leaks, *(data.new_rows.leaks if data.new_rows else ())]))
