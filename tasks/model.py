"""Step: register the challenger if it won, and report on the run."""

from retrainer.core.errors import RetrainerError
from retrainer.core.events import Note, emit
from retrainer.core.records import Connection, Judgement
from retrainer.core.registry.promotion import apply_verdict
from retrainer.core.report import write_report
from retrainer.core.result import RunResult
from retrainer.core.spec import Spec
from retrainer.tasks.blocks import workspace_of
from retrainer.tasks.runtime.artifacts import publish_report
from retrainer.tasks.runtime.step import flow_run_url, step, step_seconds, this_run


def _describe(result: RunResult) -> str:
    if result.outcome == "promoted" and result.model:
        return f"{result.model.name} version {result.model.version}"
    return "nothing to register"


@step("register model", _describe)
def register_model(connection: Connection, spec: Spec, judgement: Judgement) -> RunResult:
    workspace = workspace_of(connection)
    settled = apply_verdict(workspace, spec, judgement, this_run())
    if champion := settled.champion:
        try:
            champion = champion.model_copy(update={"path": workspace.models.fetch(champion)})
        except RetrainerError as error:
            emit(Note(f"Version {champion.version} could not be downloaded. {error.cause}"))
    settled, versions = (
        settled.model_copy(update={"champion": champion}),
        workspace.models.versions(spec.name),
    )
    result = write_report(connection.home, spec, settled, versions, step_seconds(), flow_run_url() or "")
    for notice in result.notices:
        emit(Note(notice))
    publish_report(workspace, spec, settled, result)
    return result
