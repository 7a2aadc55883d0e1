"""Keeps the episodes of trouble, so that people hear of each once. A pure function of the judged periods."""

from collections.abc import Sequence
from datetime import datetime

from retrainer.core.records import Alarm, Period
from retrainer.training.checks.broken_columns import SHORTEST_STRETCH, describe_columns


def newest_inputs(periods: Sequence[Period], champion: int) -> Period | None:
    """The champion's newest period, unless that has too few rows to show that its inputs are sound."""
    own = [each for each in periods if each.version == champion]
    telling = (each for each in reversed(own) if each.columns or each.predicted_rows >= SHORTEST_STRETCH)
    return next(telling, own[-1] if own else None)


def newest_score(periods: Sequence[Period], champion: int) -> Period | None:
    """The champion's newest period with a score that says something of the model."""
    own = (each for each in reversed(periods) if each.version == champion)
    return next((each for each in own if each.status in ("ok", "degraded")), None)


def update_alarms(
    alarms: Sequence[Alarm], periods: Sequence[Period], champion: int, now: datetime
) -> tuple[Alarm, ...]:
    """Ends the episodes that are over, and adds those that have begun. A new one is `raised` at `now`."""
    inputs, scored = newest_inputs(periods, champion), newest_score(periods, champion)
    broken = tuple(each.name for each in inputs.columns) if inputs else ()

    def is_over(alarm: Alarm) -> bool:
        if alarm.kind == "degraded":
            return alarm.version != champion or (scored is not None and scored.status == "ok")
        # A new version is served from the same feed, so only sound rows end this.
        return inputs is not None and not set(broken) & set(alarm.columns)

    kept = [a.model_copy(update={"ended": now}) if not a.ended and is_over(a) else a for a in alarms]
    going_on = [each for each in kept if not each.ended]
    if inputs and set(broken) - {name for each in going_on for name in each.columns}:
        message = describe_inputs(inputs)
        kept.append(
            Alarm(
                kind="suspect_inputs",
                version=champion,
                period=inputs.start,
                message=message,
                columns=broken,
                raised=now,
            )
        )
    if scored and scored.status == "degraded" and not any(each.kind == "degraded" for each in going_on):
        message = describe_score(scored)
        kept.append(
            Alarm(kind="degraded", version=champion, period=scored.start, message=message, raised=now)
        )
    return tuple(kept)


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
    interval = "" if period.low is None else f" ({period.low:.4f} to {period.high:.4f})"
    source = "its holdout" if period.expected_from == "holdout" else "earlier periods"
    expected = "" if period.expected is None else f", and {period.expected:.4f} was expected from {source}"
    return (
        f"In {describe_period(period)}, version {period.version} scored {period.metric} {period.score:.4f}"
        f"{interval} on {period.scored_rows:,} labelled rows{expected}."
    )


def describe_period(period: Period) -> str:
    days = (period.end - period.start).days
    return f"{period.start:%B %Y}" if days > 7 else f"the {'week' if days == 7 else 'day'} of {period.start}"
