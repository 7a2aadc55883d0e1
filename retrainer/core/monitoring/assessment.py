"""Puts today's measurement together with what earlier runs of `monitor` found."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from retrainer.core.gate.degradation import (
    Expectation,
    LiveScore,
    expected_from_holdout,
    expected_of_a_forecast,
)
from retrainer.core.gate.load_predictions import holdout_of
from retrainer.core.monitoring import alarms
from retrainer.core.monitoring.health import has_broken_inputs, judge_periods
from retrainer.core.monitoring.log_and_findings import latest_findings
from retrainer.core.monitoring.measurement import monitored_versions
from retrainer.core.records import Health, Lineage, LiveRival, Measurement, MonitorResult, Period, original
from retrainer.core.records.formatting import describe_rival
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Resources, Workspace
from retrainer.programs.metrics.table import metric_named


def assess(workspace: Workspace, spec: Spec, found: Measurement, report: Path) -> MonitorResult:
    """Changes nothing. The alarms that are new were `raised` when the result `ended`."""
    versions, now = monitored_versions(workspace, spec), datetime.now(UTC)
    champion, before = versions[-1], latest_findings(workspace.store, spec.name)
    periods = merged(before.periods if before else (), found)
    holdouts = {
        each.version: expected
        for each in versions
        if each.lineage and any(period.version == each.version for period in periods)
        if (expected := expectation_of(workspace.resources, each.lineage))
    }
    metric = champion.lineage.metric if champion.lineage else ""
    floors = {} if spec.promote.floor is None else {spec.promote.metric_name or metric: spec.promote.floor}
    periods = judge_periods(
        periods, holdouts, floors, {v.version: original(v, versions).version for v in versions}
    )
    rivals = found.rivals if found.champion == champion.version else ()
    periods = _beside_predecessor(periods, champion.version, rivals)
    status, reason = _status(periods, champion.version, found)
    scored = None if found.labels_problem else next((e for e in periods[::-1] if e.score is not None), None)
    inputs = alarms.newest_inputs(periods, champion.version)
    notes = [*found.notes, *filter(None, [found.labels_problem])]
    if periods and (now.date() - periods[-1].end) >= periods[-1].end - periods[-1].start:
        notes.append(f"No prediction has been logged for the time since {periods[-1].end}.")
    return MonitorResult(
        status=status,
        reason=reason,
        champion=champion.version,
        metric=scored.metric if scored else metric,
        score=scored and scored.score,
        expected=scored and scored.expected,
        predicted_rows=sum(each.predicted_rows for each in found.periods),
        labelled_rows=sum(each.labelled_rows for each in found.periods),
        columns=tuple(each.name for each in inputs.columns) if inputs else (),
        periods=tuple(periods),
        alarms=alarms.update_alarms(
            before.alarms if before else (), periods, champion.version, now, before.periods if before else ()
        ),
        notes=tuple(each for each in notes if each != reason),
        ended=now,
        report=report,
        rivals=rivals,
        labels_problem=found.labels_problem,
    )


def _beside_predecessor(periods: list[Period], champion: int, rivals: Sequence[LiveRival]) -> list[Period]:
    """A champion that is clearly worse than its predecessor has degraded, unless its feed has been broken."""
    own = [each for each in periods if each.version == champion and each.labelled_rows]
    better = next((each for each in rivals if each.version and each.is_better), None)
    if not (better and own) or any(map(has_broken_inputs, own)):
        return periods
    beaten = own[-1].model_copy(update={"status": "degraded", "beaten": describe_rival(better)})
    return [beaten if each is own[-1] else each for each in periods]


def merged(earlier: Sequence[Period], found: Measurement) -> list[Period]:
    """A period stays as it was last measured whole, once its rows begin to leave the log."""
    today = {(each.start, each.end, each.version): each for each in found.periods}
    first = min((each.start for each in found.periods), default=None)
    for old in earlier:
        new = today.get(key := (old.start, old.end, old.version))
        if new is None:
            # After a change of `monitor.period` or `monitor.time`, its rows are in other periods.
            if first is None or old.cut == found.periods[0].cut or old.end <= first:
                today[key] = old
        elif old.cut == new.cut and old.predicted_rows > new.predicted_rows and old.score is not None:
            today[key] = old
        elif found.labels_problem:
            today[key] = old.model_copy(update={"columns": new.columns, "drift": new.drift})
    return list(today.values())


def expectation_of(resources: Resources, model: Lineage) -> Expectation | None:
    """None for a model that never met the gate."""
    if (score := model.score) is None:
        return None
    if (naive := model.baseline.get(model.metric)) is not None:
        return expected_of_a_forecast(model.metric, score, LiveScore(model.metric, 0, score, naive).skill())
    skill = model.skill
    if skill is None and not (model.function or model.release):
        holdout, metric = holdout_of(resources, model.data), metric_named(model.metric)
        chance = holdout.score(metric, holdout.best_constant(metric))
        skill = LiveScore(model.metric, len(holdout.truth), score, chance).skill()
    return None if skill is None else expected_from_holdout(model.metric, score, skill)


def _status(periods: Sequence[Period], champion: int, found: Measurement) -> tuple[Health, str]:
    if not found.periods:
        return "no_data", "The log holds no prediction. `predict` and the endpoints add to it."
    inputs, own = alarms.newest_inputs(periods, champion), alarms.newest_score(periods, champion)
    is_degraded = own is not None and own.status == "degraded" and not found.labels_problem
    # A column that the model hardly uses must not hide that it has degraded.
    if inputs and inputs.columns and (inputs.status == "suspect_inputs" or not is_degraded):
        return "suspect_inputs", alarms.describe_inputs(inputs)
    if found.labels_problem:
        return "no_data", found.labels_problem
    if own:
        return (
            own.status,
            f"{'The champion has degraded. ' if is_degraded else ''}{alarms.describe_score(own)}",
        )
    waiting = f"Version {champion} has no live score yet."
    last = next((each for each in reversed(periods) if each.score is not None), None)
    if last is None:
        labelled = any(each.labelled_rows for each in found.periods)
        return (
            "no_data",
            f"{waiting} Its labelled rows allow none, as with one class." if labelled else waiting,
        )
    if last.version == champion:
        so_far = "labels so far that are not typical of its rows" if last.partial else "too few labelled rows"
        waiting = f"Version {champion} has {so_far}, so there is no verdict yet."
    return "no_data", f"{waiting} {alarms.describe_score(last)}"
