"""Keeps the episodes of trouble, so that people hear of each once. A pure function of the judged periods."""

from collections.abc import Sequence
from datetime import datetime

from retrainer.core.records import Alarm, Period
from retrainer.core.records.formatting import describe_metric, rounded
from retrainer.programs.checks.broken_columns import SHORTEST_STRETCH, describe_columns


def newest_inputs(periods: Sequence[Period], champion: int) -> Period | None:
    """The champion's newest period, unless that has too few rows to show that its inputs are sound."""
    own = [each for each in periods if each.version == champion]
    telling = (each for each in reversed(own) if _tells_of_inputs(each))
    return next(telling, own[-1] if own else None)


def newest_score(periods: Sequence[Period], champion: int) -> Period | None:
    """The champion's newest period with a score that says something of the model."""
    own = (each for each in reversed(periods) if each.version == champion)
    return next((each for each in own if each.status in ("ok", "degraded")), None)


def update_alarms(
    alarms: Sequence[Alarm],
    periods: Sequence[Period],
    champion: int,
    now: datetime,
    earlier: Sequence[Period] | None = None,
) -> tuple[Alarm, ...]:
    """Ends the episodes that are over, and adds those that have begun. A new one is `raised` at `now`.

    With the periods as they were `earlier`, it also reports a feed that has broken and recovered since.
    """
    scored, telling = newest_score(periods, champion), [each for each in periods if _tells_of_inputs(each)]
    known = {(each.start, each.version) for each in (periods if earlier is None else earlier) if each.columns}
    news = (n for n, each in enumerate(telling) if each.columns and (each.start, each.version) not in known)
    missed = telling[next(news, len(telling)) :]
    newest = [each for each in telling if each.version == champion][-1:]
    kept = list(alarms)
    for inputs in [*missed, *newest]:
        kept = _follow_inputs(kept, inputs, now)

    def has_recovered(alarm: Alarm) -> bool:
        over = alarm.version != champion or (scored is not None and scored.status == "ok")
        return alarm.kind == "degraded" and not alarm.ended and over

    kept = [each.model_copy(update={"ended": now}) if has_recovered(each) else each for each in kept]
    going_on = [each for each in kept if not each.ended]
    if scored and scored.status == "degraded" and not any(each.kind == "degraded" for each in going_on):
        message = describe_score(scored)
        kept.append(
            Alarm(kind="degraded", version=champion, period=scored.start, message=message, raised=now)
        )
    return tuple(kept)


def _tells_of_inputs(period: Period) -> bool:
    return bool(period.columns) or period.predicted_rows >= SHORTEST_STRETCH


def _follow_inputs(alarms: Sequence[Alarm], inputs: Period, now: datetime) -> list[Alarm]:
    """A new version is served from the same feed, so only sound rows end an episode."""
    broken = tuple(each.name for each in inputs.columns)

    def is_over(alarm: Alarm) -> bool:
        is_open = alarm.kind == "suspect_inputs" and not alarm.ended
        return is_open and inputs.start >= alarm.period and not set(broken) & set(alarm.columns)

    kept = [each.model_copy(update={"ended": now}) if is_over(each) else each for each in alarms]
    if set(broken) - {name for each in kept if not each.ended for name in each.columns}:
        message, version = describe_inputs(inputs), inputs.version
        kept.append(
            Alarm(
                kind="suspect_inputs",
                version=version,
                period=inputs.start,
                message=message,
                columns=broken,
                raised=now,
            )
        )
    return kept


def wants_retraining(alarms: Sequence[Alarm], periods: Sequence[Period], champion: int) -> Alarm | None:
    """The episode of degradation that has started no run yet. None while inputs that matter are broken."""
    if (inputs := newest_inputs(periods, champion)) and inputs.status == "suspect_inputs":
        return None
    return next(
        (each for each in alarms if each.kind == "degraded" and not (each.ended or each.retraining)), None
    )


def describe_inputs(period: Period) -> str:
    said = describe_columns((each.name, each.kind, each.share, each.usual) for each in period.columns)
    return f"In {describe_period(period)}, the inputs of version {period.version} seem broken: {said}."


def describe_score(period: Period) -> str:
    if period.beaten:
        return period.beaten
    interval = "" if period.low is None else f" ({rounded(period.low)} to {rounded(period.high or 0)})"
    source = "its holdout" if period.expected_from == "holdout" else "earlier periods"
    expected = (
        "" if period.expected is None else f", and {rounded(period.expected)} was expected from {source}"
    )
    return (
        f"In {describe_period(period)}, version {period.version} scored {describe_metric(period.metric)} "
        f"{rounded(period.score or 0)}{interval} on {period.scored_rows:,} labelled rows{expected}."
    )


def describe_period(period: Period) -> str:
    days = (period.end - period.start).days
    return f"{period.start:%B %Y}" if days > 7 else f"the {'week' if days == 7 else 'day'} of {period.start}"
