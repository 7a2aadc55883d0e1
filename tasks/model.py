"""Step: register the challenger if it won, and report on the run."""

from pathlib import Path

from retrainer.core.errors import RetrainerError
from retrainer.core.events import Note, emit
from retrainer.core.notifications import result_notification
from retrainer.core.records import Connection, Judgement, ModelVersion
from retrainer.core.registry.promotion import apply_verdict
from retrainer.core.report import write_report
from retrainer.core.report.links import links_of
from retrainer.core.result import RunResult
from retrainer.core.spec import Spec
from retrainer.core.steps import LifecycleStep
from retrainer.core.workspace import Workspace
from retrainer.tasks.runtime.artifacts import publish_report
from retrainer.tasks.runtime.run_guard import open_run
from retrainer.tasks.runtime.send_notifications import announce_champion, send_notification
from retrainer.tasks.runtime.step import flow_run_url, step, step_seconds


def _describe(result: RunResult) -> str:
    if result.outcome == "promoted" and result.model:
        return f"{result.model.name} version {result.model.version}"
    return "it awaits approval" if result.outcome == "awaiting_approval" else "nothing to register"


@step(LifecycleStep.REGISTER_MODEL, _describe)
def register_model(connection: Connection, spec: Spec, judgement: Judgement) -> RunResult:
    """Register the challenger if it won, write the report, and send the `promoted` or `kept` notification.

    Calling it again adds no second version. If another run has registered a model since the verdict, the
    challenger is first judged again, against that one. With `promote.approval`, a challenger that won is not
    registered: it waits for `decide`, and the notification is `awaiting_approval`.

    Args:
        connection: The result of `connect`.
        spec: The spec.
        judgement: The result of `gate`.

    Returns:
        The run's outcome, with the champion as it is now.
    """
    with open_run(connection, spec) as (workspace, run):
        promotion = apply_verdict(workspace, spec, judgement, run)
        files, versions = _download(workspace, promotion.champion), workspace.models.versions(spec.name)
        page = flow_run_url()
        result = write_report(connection.home, spec, promotion, versions, step_seconds(), page or "", files)
        for notice in result.notices:
            emit(Note(notice))
        publish_report(workspace, spec, promotion.judgement, result)
    report = links_of(connection.home, spec.name, result).report(result.report)
    if notification := None if promotion.repeated else result_notification(spec.name, result, run.id, report):
        send_notification(notification, spec.notify, run.id, page)
    announce_champion(workspace, spec, run, "The run that registered it was cut short.", notification)
    return result


def _download(workspace: Workspace, champion: ModelVersion | None) -> Path | None:
    """The champion's files on this machine. The run has its outcome even without them."""
    if champion is None:
        return None
    try:
        return workspace.models.fetch(champion)
    except RetrainerError as error:
        emit(Note(f"Version {champion.version} could not be downloaded. {error.cause}"))
        return champion.path
