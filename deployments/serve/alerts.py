"""Reports what no run can: that none has succeeded for too long, and a job that nobody waits for."""

from datetime import UTC, datetime

from retrainer.core.jobs.heartbeat import abandoned_jobs
from retrainer.core.report.notifications import abandoned_notification, overdue_notification
from retrainer.core.report.writing import latest_result
from retrainer.deployments.serve.flow_runs import UNDER_WAY
from retrainer.deployments.serve.served_spec import ServedSpec
from retrainer.tasks.runtime.resume_flow_run import JOB_LABEL


def report_overdue(served: ServedSpec, now: datetime | None = None) -> None:
    """Once for each further stretch of notify.overdue_days."""
    limit = served.spec.notify.overdue_days
    if limit is None:
        return
    # A run from the command line leaves a result here, but may have used another Prefect server.
    by_hand = latest_result(served.home, served.name)
    ends = [run.end_time for run in served.runs.in_state("COMPLETED", limit=1)]
    since = (
        served.memory.last_completion([*ends, by_hand.ended if by_hand else None])
        or served.deployment.created
    )
    assert since is not None
    days = ((now or datetime.now(UTC)) - since).total_seconds() / 86_400
    if days >= limit:
        served.notify_once(
            overdue_notification(served.name, since, days, f"{since.isoformat()} {days // limit:.0f}")
        )


def report_abandoned(served: ServedSpec) -> None:
    """The job is left running: its result may be wanted, and its timeout bounds the cost."""
    place = served.workspace.jobs
    jobs = abandoned_jobs(place, place.list(served.name))
    if not jobs:
        return
    # After downtime, a run is about to come back to its job.
    runs = [*served.runs.due(), *served.runs.in_state(*UNDER_WAY, "CRASHED")]
    expected = {run.labels.get(JOB_LABEL) for run in runs}
    for job in jobs:
        if job.name not in expected:
            served.notify_once(abandoned_notification(job))
