"""What is worth telling people and other programs, as one record for events and notifications alike."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from retrainer.core.jobs.heartbeat import last_heartbeat
from retrainer.core.records import Alarm, Job, ModelVersion, MonitorResult, NewRows
from retrainer.core.records.results import RunResult
from retrainer.core.report.tables import headline
from retrainer.core.spec.sections.notify import Kind

# What a run that failed was doing.
RETRAINING, SCORING, MONITORING = "Retraining", "Batch scoring with", "Monitoring"
DECIDING = "Deciding on"
DATA_EVENT = "retrainer.data.arrived"
_EVENTS: dict[Kind, str] = {
    "promoted": "retrainer.model.promoted",
    "kept": "retrainer.model.kept",
    "awaiting_approval": "retrainer.model.awaiting_approval",
    "degraded": "retrainer.model.degraded",
    "suspect_inputs": "retrainer.model.suspect_inputs",
    "failed": "retrainer.run.failed",
    "overdue": "retrainer.run.overdue",
    "abandoned": "retrainer.job.abandoned",
    "disk_low": "retrainer.disk.low",
}


@dataclass(frozen=True)
class Notification:
    kind: Kind
    name: str
    subject: str
    message: str
    # The same when the same thing is told again, as it may be after a crash.
    key: str
    facts: dict[str, Any] = field(default_factory=dict)

    @property
    def event(self) -> str:
        return _EVENTS[self.kind]


def resource_of(name: str) -> str:
    """A spec's id in Prefect's events."""
    return f"retrainer.spec.{name}"


def result_notification(name: str, result: RunResult, run: str, report: str = "") -> Notification | None:
    """`report` is the address of the run's report, if it is being served."""
    if result.outcome == "unchanged":
        return None
    facts = result.model_dump(mode="json", include={"outcome", "metric", "challenger", "champion", "report"})
    facts |= {"version": result.model and result.model.version, "data_version": result.data.version}
    kind: Kind = "promoted" if result.outcome == "promoted" else "kept"
    message = " ".join([result.reason, *result.notices, *result.details])
    if result.outcome == "incomparable":
        kind = "failed"
    if result.outcome == "awaiting_approval":
        kind, message = "awaiting_approval", f"{message} The report: {report or result.report}"
        facts["source"] = result.source
    key = f"{facts['version'] if kind == 'promoted' else run} {result.source}"
    return Notification(kind, name, headline(name, result), message, key, facts)


def promotion_notification(version: ModelVersion, message: str) -> Notification:
    """For a promotion that no run's result tells of, with the keys and the id that one would have."""
    assert version.lineage is not None
    lineage, name = version.lineage, version.name
    facts = {"outcome": "promoted", "metric": lineage.metric, "challenger": lineage.score, "champion": None}
    facts |= {"report": None, "data_version": lineage.data.version}
    subject = f"Promoted: version {version.version} of {name} is the new champion."
    key = f"{version.version} {lineage.judged.source}"
    return Notification("promoted", name, subject, message, key, facts | {"version": version.version})


def degraded_notification(name: str, found: NewRows) -> Notification:
    assert found.champion is not None
    facts = found.champion.model_dump(exclude={"degraded"}) | {"job": found.job}
    message = " ".join([found.notice, *(each.text for each in found.findings)])
    return Notification("degraded", name, f"The champion of {name} has degraded.", message, found.job, facts)


def alarm_notification(name: str, alarm: Alarm, result: MonitorResult) -> Notification:
    period = next(e for e in result.periods if (e.start, e.version) == (alarm.period, alarm.version))
    facts: dict[str, Any] = {
        "version": alarm.version,
        "period": str(alarm.period),
        "report": str(result.report),
    }
    if alarm.kind == "degraded":
        subject = f"The champion of {name} has degraded."
        # The same keys as when a run's check finds it.
        facts |= period.model_dump(include={"metric", "score", "expected"}) | {
            "rows": period.scored_rows,
            "job": None,
        }
    else:
        subject, facts["columns"] = f"The inputs of {name} seem broken.", list(alarm.columns)
    return Notification(alarm.kind, name, subject, alarm.message, alarm_key(alarm, result), facts)


def alarm_key(alarm: Alarm, result: MonitorResult) -> str:
    """Names an episode, also to a run that repeats one that crashed."""
    number = [(e.kind, e.raised, e.period) for e in result.alarms].index(
        (alarm.kind, alarm.raised, alarm.period)
    )
    return f"alarm {number} {alarm.kind} {alarm.version} {alarm.period}"


def failure_notification(name: str, cause: str, key: str, doing: str = RETRAINING) -> Notification:
    return Notification("failed", name, f"{doing} {name} failed.", cause, key)


def overdue_notification(name: str, since: datetime, days: float, key: str) -> Notification:
    subject = f"{name} has had no successful run for {days:.3g} days."
    message = f"None has completed since {since:%Y-%m-%d %H:%M %Z}."
    return Notification("overdue", name, subject, message, key, {"since": since.isoformat(), "days": days})


def disk_notification(name: str, warning: str, key: str) -> Notification:
    return Notification("disk_low", name, f"The disk of {name} is nearly full.", warning, key)


def abandoned_notification(job: Job) -> Notification:
    message = f"It is still {job.status}. The next run attaches to it if its inputs are the same."
    return Notification(
        "abandoned",
        job.pipeline,
        f"Nobody is waiting for job {job.name}.",
        f"{message} To stop it: retrainer job cancel {job.name}",
        f"{job.name} {last_heartbeat(job).isoformat()}",
        {"job": job.name, "job_url": job.url},
    )
