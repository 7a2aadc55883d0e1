"""Step: register the challenger if it won, and report on the run."""

from retrainer.core.errors import RetrainerError
from retrainer.core.progress import Note, announce
from retrainer.core.promotion import settle
from retrainer.core.records import Connection, Judgement
from retrainer.core.report import write_report
from retrainer.core.result import RunResult
from retrainer.core.spec import Spec
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.publishing import publish
from retrainer.tasks.step import step, step_seconds, this_page, this_run


def _describe(result: RunResult) -> str:
    if result.outcome == "promoted" and result.model:
        return f"{result.model.name} version {result.model.version}"
    return "nothing to register"


@step("register model", _describe)
def register_model(connection: Connection, spec: Spec, judgement: Judgement) -> RunResult:
    workspace = workspace_of(connection)
    settled = settle(workspace, spec, judgement, this_run())
    if champion := settled.champion:
        try:
            champion = champion.model_copy(update={"path": workspace.models.fetch(champion)})
        except RetrainerError as error:
            announce(Note(f"Version {champion.version} could not be downloaded. {error.cause}"))
    settled, versions = (
        settled.model_copy(update={"champion": champion}),
        workspace.models.versions(spec.name),
    )
    result = write_report(connection.home, spec, settled, versions, step_seconds(), this_page() or "")
    for notice in result.notices:
        announce(Note(notice))
    publish(workspace, spec, settled, result)
    return result
