"""A model's state. The front page, `retrainer status` and each history's heading all take it from here."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain
from pathlib import Path
from typing import Literal, get_args
from zoneinfo import ZoneInfo

from croniter import croniter

from retrainer.core.deploying.rollout import endpoints_of
from retrainer.core.errors import RetrainerError, explained
from retrainer.core.monitoring.log_and_findings import latest_findings
from retrainer.core.records import Candidate, LiveRival, ModelVersion, MonitorResult, Record, original
from retrainer.core.records.formatting import describe_metric, describe_rival, rounded
from retrainer.core.records.results import RunResult
from retrainer.core.registry.candidates import candidates, waiting_among
from retrainer.core.registry.rollback import stepped_back
from retrainer.core.registry.rollout_failures import RolloutFailure, rollout_failures
from retrainer.core.report.links import Links
from retrainer.core.report.runs import FailedRun, latest_runs
from retrainer.core.spec import Spec
from retrainer.core.spec.loading import load_name
from retrainer.core.spec.sections.monitor import Monitor
from retrainer.core.spec.sections.triggers import Triggers
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import home_beside

# The most urgent first.
State = Literal[
    "failing", "stopped", "degraded", "suspect_inputs", "awaiting_approval", "stale", "no_model", "ok"
]
TITLES = {each: each.replace("_", " ").capitalize() for each in get_args(State)} | {"ok": "OK"}
_DAY = timedelta(days=1)
_LOW_SHARE, _LOW_BYTES, _AMPLE_BYTES = 0.05, 1 << 30, 50 << 30


class LastRun(Record):
    """`outcome` is a run's, or `failed`, `stopped` or `cancelled`. `page` is the run's in Prefect."""

    outcome: str
    ended: datetime
    page: str = ""


class ModelStatus(Record):
    """One line of `retrainer status`, whose `--json` has these keys.

    Attributes:
        name: The model's.
        state: The first that holds of those in `State`.
        reason: Why, in words.
        champion: The champion's version.
        serving: The version with most of an endpoint's traffic, or with no endpoint in the spec the champion.
        age_days: How long ago the champion's model was first registered.
        metric: What the scores measure.
        score: The champion's on its holdout.
        live_score: Its newest in service.
        last_run: The newest run that has ended on this machine.
        next_run: When its schedule is next due.
        waiting: The challenger that awaits approval.
        waiting_live: How that challenger compares with the champion on live labels, in words.
        stopped_by: The check job whose rows a person can accept.
        back_to: The version that a rollback would restore.
        report: The newest report that has news.
    """

    name: str
    state: State
    reason: str
    champion: int | None = None
    serving: int | None = None
    age_days: float | None = None
    metric: str = ""
    score: float | None = None
    live_score: float | None = None
    last_run: LastRun | None = None
    next_run: datetime | None = None
    waiting: str = ""
    waiting_live: str = ""
    stopped_by: str = ""
    back_to: int = 0
    report: Path | None = None

    def forms(self, links: Links) -> dict[str, str]:
        """What a person can decide now, by title."""
        return links.acceptance(self.stopped_by) | links.decisions(
            challenger=self.waiting, back_to=self.back_to
        )


@dataclass(frozen=True)
class Facts:
    """All that a state is worked out from. `runs` are the newest, back to one that completed."""

    spec: Spec
    versions: Sequence[ModelVersion]
    runs: Sequence[RunResult | FailedRun]
    findings: MonitorResult | None
    asked: Sequence[Candidate]
    failures: dict[int, RolloutFailure]
    serving: int | None
    now: datetime

    @classmethod
    def of(cls, workspace: Workspace, home: Path, spec: Spec) -> "Facts":
        versions, store = workspace.models.versions(spec.name), workspace.store
        failures, serving = rollout_failures(store, spec.name), _serving(workspace, spec, versions)
        if serving in failures and len(spec.deploy.kinds) < 2:
            failures[serving] = failures[serving].model_copy(update={"mended": True})
        return cls(
            spec,
            versions,
            latest_runs(home, spec.name),
            latest_findings(store, spec.name) if spec.monitor else None,
            candidates(store, spec.name),
            failures,
            serving,
            datetime.now(UTC),
        )

    @property
    def champion(self) -> int | None:
        return self.versions[-1].version if self.versions else None

    @property
    def waiting(self) -> Candidate | None:
        """One that passed against an earlier champion can no longer be approved."""
        found = waiting_among(self.asked)
        return found if found and found.champion == self.champion else None

    @property
    def current(self) -> MonitorResult | None:
        return self.findings if self.findings and self.findings.champion == self.champion else None

    @property
    def age_days(self) -> float | None:
        versions = self.versions
        return max(0, (self.now - original(versions[-1], versions).created) / _DAY) if versions else None

    @property
    def telling_run(self) -> RunResult | FailedRun | None:
        """A cancelled run says nothing of the model, nor does a failed rollout that has been made up for."""
        past = {each.cause for each in self.failures.values() if each.mended or each.version != self.champion}
        return next((e for e in self.runs if e.outcome != "cancelled" and e.reason not in past), None)


def status_of(facts: Facts) -> ModelStatus:
    state, reason = next(_states(facts))
    lineage, versions = facts.versions[-1].lineage if facts.versions else None, facts.versions
    periods = [e for e in (facts.current.periods if facts.current else ()) if e.version == facts.champion]
    last, telling, waiting = next(iter(facts.runs), None), facts.telling_run, facts.waiting
    live = _rival_named(facts, waiting.name) if waiting else None
    # A run with no news has little in its report.
    reports = (
        each.report for each in sorted(facts.runs, key=lambda e: e.outcome == "unchanged") if each.report
    )
    return ModelStatus(
        name=facts.spec.name,
        state=state,
        reason=reason,
        champion=facts.champion,
        serving=facts.serving,
        age_days=None if facts.age_days is None else round(facts.age_days, 2),
        metric=lineage.metric if lineage else "",
        score=lineage.score if lineage else None,
        live_score=next((each.score for each in reversed(periods) if each.score is not None), None),
        last_run=last and LastRun(outcome=last.outcome, ended=last.ended, page=last.flow_run),
        next_run=next(_due_after(facts.spec.triggers, facts.now), None),
        waiting=waiting.name if waiting else "",
        waiting_live=describe_rival(live) if live else "",
        stopped_by=telling.job if isinstance(telling, FailedRun) else "",
        back_to=0 if len(versions) < 2 or stepped_back(versions) else versions[-2].version,
        report=next(reports, None),
    )


def _states(facts: Facts) -> Iterator[tuple[State, str]]:
    """Each that holds, in the order of `State`."""
    run, current = facts.telling_run, facts.current
    if (failure := facts.failures.get(facts.champion or 0)) and not failure.mended:
        yield "failing", failure.cause
    if run and run.outcome in ("failed", "incomparable"):
        yield "failing", f"The last run failed. {run.reason}"
    if run and run.outcome == "stopped":
        yield "stopped", f"A check stopped the last run. {run.reason}"
    if current and current.status == "degraded":
        yield "degraded", current.reason
    for alarm in current.alarms if current and current.labels_problem else ():
        if (alarm.kind, alarm.version, alarm.ended) == ("degraded", facts.champion, None):
            yield "degraded", alarm.message
    # A run that kept the champion has tested it on the new rows. A live score is newer than that.
    kept = run if isinstance(run, RunResult) and run.outcome != "promoted" else None
    fresh = (
        kept.champion_on_new_rows if kept and kept.model and kept.model.version == facts.champion else None
    )
    if fresh and fresh.degraded and not (current and current.status == "ok"):
        scores = f"{describe_metric(fresh.metric)} {rounded(fresh.score)} on {fresh.rows:,} new rows"
        yield "degraded", f"In the last run it scored {scores}, and {rounded(fresh.expected)} was expected."
    if current and current.status == "suspect_inputs":
        yield "suspect_inputs", current.reason
    if waiting := facts.waiting:
        yield (
            "awaiting_approval",
            f"A challenger has awaited approval since {waiting.asked:%Y-%m-%d %H:%M} UTC.",
        )
    if why := _why_stale(facts):
        yield "stale", why
    if not facts.versions:
        yield "no_model", f"No model has passed the gate. {run.reason}" if run else "No run has ended yet."
    if facts.spec.monitor is None:
        yield "ok", "Nothing waits for a person. The predictions in service are not monitored."
    yield "ok", current.reason if current else "Monitoring has not run since this version took over."


def _why_stale(facts: Facts) -> str:
    spec, age = facts.spec, facts.age_days
    if age is None:
        return ""
    if facts.serving != facts.champion:
        return f"The endpoint serves {f'version {facts.serving}' if facts.serving else 'nothing'}."
    if (limit := spec.promote.warn_after_days) is not None and age > limit:
        return f"The champion is {age:.1f} days old, which is over promote.warn_after_days ({limit:g})."
    ends = (each.ended for each in facts.runs if isinstance(each, RunResult))
    since = max(chain(ends, [facts.versions[-1].created]))
    if (limit := spec.notify.overdue_days) is not None and (facts.now - since) / _DAY >= limit:
        return f"No run has completed since {since:%Y-%m-%d}, which is over notify.overdue_days ({limit:g})."
    if (due := next(_due_after(spec.triggers, since), None)) and facts.now - due > _DAY:
        return f"A run was due on {due:%Y-%m-%d}, and none has completed since."
    if facts.current and facts.current.labels_problem:
        return f"Monitoring gives no score. {facts.current.labels_problem}"
    since = (facts.current.ended if facts.current else None) or facts.versions[-1].created
    if spec.monitor and (due := next(_due_after(spec.monitor, since), None)) and facts.now - due > _DAY:
        return f"Monitoring was due on {due:%Y-%m-%d}, and has not completed since."
    return ""


def _due_after(schedule: Triggers | Monitor, moment: datetime) -> Iterator[datetime]:
    if cron := schedule.cron:
        # Such as the 30th of February.
        with suppress(ValueError):
            yield (
                croniter(cron, moment.astimezone(ZoneInfo(schedule.timezone)))
                .get_next(datetime)
                .astimezone(UTC)
            )


def _rival_named(facts: Facts, challenger: str) -> LiveRival | None:
    return next(
        (each for each in (facts.current.rivals if facts.current else ()) if each.challenger == challenger),
        None,
    )


def _serving(workspace: Workspace, spec: Spec, versions: Sequence[ModelVersion]) -> int | None:
    if not (spec.deploy.kinds and versions):
        return versions[-1].version if versions else None
    kind = spec.deploy.kinds[0]
    endpoint = endpoints_of(workspace, kind).get(spec.deploy.name_of(kind, spec.name))
    live = [
        each for each in (endpoint.deployments if endpoint else ()) if each.traffic and each.state != "failed"
    ]
    return max(live, key=lambda each: each.traffic).version if live else None


def status_or_failure(spec: Spec, open_workspace: Callable[[Spec], Workspace]) -> ModelStatus:
    """One workspace that cannot be reached must not hide the other models."""
    try:
        with explained():
            return status_of(Facts.of(open_workspace(spec), home_beside(spec.file), spec))
    except RetrainerError as error:
        return ModelStatus(name=spec.name, state="failing", reason=error.summary)


def status_of_broken(file: Path, error: RetrainerError) -> ModelStatus:
    return ModelStatus(
        name=load_name(file) or file.stem, state="failing", reason=f"Its spec is broken. {error.summary}"
    )


def urgent_first(found: Iterable[ModelStatus]) -> list[ModelStatus]:
    return sorted(found, key=lambda each: (get_args(State).index(each.state), each.name))


def disk_warning(home: Path) -> str:
    """Empty unless the state folder's disk has under 1 GiB left, or under a twentieth and 50 GiB."""
    if not home.exists() or (disk := shutil.disk_usage(home)).free >= max(
        _LOW_BYTES, min(_LOW_SHARE * disk.total, _AMPLE_BYTES)
    ):
        return ""
    return f"The disk of {home} has {disk.free / 1e9:.1f} GB left. Make room, or runs will fail."
