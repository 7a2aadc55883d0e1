"""One page for a model over time."""

import base64
from functools import partial
from pathlib import Path

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.errors import RetrainerError
from retrainer.core.monitoring.log_and_findings import latest_findings
from retrainer.core.records import formatting
from retrainer.core.records.results import RunResult
from retrainer.core.report.links import HISTORY_FILE, links_of, reports_folder
from retrainer.core.report.runs import FailedRun, runs_of
from retrainer.core.report.status import TITLES, Facts, status_of, status_of_broken
from retrainer.core.report.tables import without_remedy
from retrainer.core.report.writing import command_for, template
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import claim_home

HEALTH = {
    "ok": "Healthy",
    "degraded": "Degraded",
    "suspect_inputs": "Suspect inputs",
    "no_data": "No live score",
}


def history_file(home: Path, name: str) -> Path:
    return reports_folder(home, name) / HISTORY_FILE


def write_history(workspace: Workspace, home: Path, spec: Spec) -> Path:
    page, file = history_page(workspace, home, spec), history_file(home, spec.name)
    claim_home(home)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(file, page)
    return file


def history_page(workspace: Workspace, home: Path, spec: Spec, broken: RetrainerError | None = None) -> str:
    """It needs no other file, apart from the reports that it links to. `broken` is what its file is now."""
    # Imported here because matplotlib is slow to load.
    from retrainer.core.report.history_chart import chart_of

    facts, runs = Facts.of(workspace, home, spec), runs_of(home, spec.name)
    findings, versions = facts.findings or latest_findings(workspace.store, spec.name), facts.versions
    last = next((each for each in reversed(runs) if isinstance(each, RunResult)), None)
    chart = chart_of(versions, findings)
    return template("history.html").render(
        status=status_of_broken(spec.file, broken) if broken else status_of(facts),
        titles=TITLES,
        health=HEALTH,
        findings=findings,
        notes=facts.current.notes if facts.current else (),
        rivals=[each for each in (facts.current.rivals if facts.current else ()) if each.version],
        versions=versions,
        failures={number: each for number, each in facts.failures.items() if not each.mended},
        runs=[(each, *_told(each, facts)) for each in runs[::-1]],
        chart=chart and base64.b64encode(chart).decode(),
        links=links_of(home, spec.name, last),
        command=partial(command_for, spec),
        rejected=[each for each in facts.asked if each.decision and not each.decision.approved],
        released={
            file.parent.name for file in reports_folder(home, spec.name).glob("*-release-*/report.html")
        },
        formatting=formatting,
        now=facts.now,
    )


def _told(run: RunResult | FailedRun, facts: Facts) -> tuple[str, str]:
    """Its verdict as that stands today, and why."""
    verdict, why = run.outcome.replace("_", " ").capitalize(), without_remedy(run.reason)
    if isinstance(run, FailedRun):
        return verdict, why
    if run.outcome == "promoted" and run.model:
        return f"{verdict}: version {run.model.version}", why
    if run.outcome != "awaiting_approval" or (facts.waiting and facts.waiting.name == run.source):
        return verdict, why
    if decision := next(
        (each.decision for each in facts.asked if each.name == run.source and each.decision), None
    ):
        return (
            "Approved" if decision.approved else "Rejected",
            f"{why} It was {formatting.describe_approval(decision)}.",
        )
    return "Passed over", f"{why} Nobody had decided on it when a later run or a rollback came."
