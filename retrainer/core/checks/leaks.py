"""Follows leaking and dropped columns from the champion's data to today's."""

from retrainer.core.records import Dataset
from retrainer.core.spec import Spec
from retrainer.training.portable.cells.canonical import folded


def has_new_leak(then: Dataset | None, now: Dataset) -> bool:
    """Whether a column gives the target away, with proof or as a newcomer, that did not for the champion."""
    if then is None:
        return bool(now.proven_leaks)
    newcomers = set(map(folded, now.leaks or ())) - set(map(folded, then.features))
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
    # Data that was stored without a list of its leaks names them in its finding.
    named = [name for name in data.features if repr(name) in data.findings.get("leaks", "")]
    return [*(data.leaks or named), *(data.new_rows.leaks if data.new_rows else ())]
