"""One page for a model over time."""

import base64
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.monitoring.log_and_findings import latest_findings
from retrainer.core.records import ModelVersion, MonitorResult, formatting, original
from retrainer.core.records.results import RunResult
from retrainer.core.registry.candidates import candidates, waiting_among
from retrainer.core.registry.rollback import stepped_back
from retrainer.core.report.links import HISTORY_FILE, links_of, reports_folder
from retrainer.core.report.runs import FailedRun, runs_of
from retrainer.core.report.writing import template
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import claim_home

HEALTH = {
    "ok": "Healthy",
    "degraded": "Degraded",
    "suspect_inputs": "Suspect inputs",
    "no_data": "No live score",
    "unmonitored": "Not monitored",
}


def history_file(home: Path, name: str) -> Path:
    return reports_folder(home, name) / HISTORY_FILE


def write_history(workspace: Workspace, home: Path, spec: Spec) -> Path:
    page, file = history_page(workspace, home, spec), history_file(home, spec.name)
    claim_home(home)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, page)
    return file


def history_page(workspace: Workspace, home: Path, spec: Spec) -> str:
    """It needs no other file, apart from the reports that it links to."""
    # Imported here because matplotlib is slow to load.
    from retrainer.core.report.history_chart import chart_of

    versions, runs = workspace.models.versions(spec.name), runs_of(home, spec.name)
    findings, now = latest_findings(workspace.store, spec.name), datetime.now(UTC)
    last = next((each for each in reversed(runs) if isinstance(each, RunResult)), None)
    status, reason = _health(spec, versions, findings, last)
    chart = chart_of(versions, findings, now)
    asked = candidates(workspace.store, spec.name)
    return template("history.html").render(
        name=spec.name,
        champion=versions[-1] if versions else None,
        days=(now - original(versions[-1], versions).created) / timedelta(days=1) if versions else None,
        status=status,
        reason=reason,
        health=HEALTH,
        findings=findings,
        versions=versions,
        runs=[
            (each, None if isinstance(each, FailedRun) else each.report.parent.name) for each in runs[::-1]
        ],
        chart=chart and base64.b64encode(chart).decode(),
        links=links_of(home, spec.name, last),
        one_back=0 if len(versions) < 2 or stepped_back(versions) else versions[-2].version,
        waiting=waiting_among(asked),
        rejected=[each for each in asked if each.decision and not each.decision.approved],
        released={
            file.parent.name for file in reports_folder(home, spec.name).glob("*-release-*/report.html")
        },
        formatting=formatting,
        now=now,
    )


def _health(
    spec: Spec, versions: Sequence[ModelVersion], findings: MonitorResult | None, last: RunResult | None
) -> tuple[str, str]:
    champion = versions[-1].version if versions else None
    current = findings if findings and spec.monitor and findings.champion == champion else None
    if current and current.status != "no_data":
        return current.status, current.reason
    # A run that kept the champion has tested it on the new rows.
    kept = last and last.outcome != "promoted" and last.model and last.model.version == champion
    if kept and last and (fresh := last.champion_on_new_rows) and fresh.degraded:
        scores = f"{fresh.metric} {formatting.rounded(fresh.score)} on {fresh.rows:,} new rows"
        return (
            "degraded",
            f"In the last run it scored {scores}, and {formatting.rounded(fresh.expected)} was expected.",
        )
    if spec.monitor is None:
        return "unmonitored", "The spec has no `monitor`, so the predictions in service are not scored."
    return "no_data", current.reason if current else "Monitoring has not run since this version took over."
