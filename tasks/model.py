"""Step: register the challenger if it won, and report on the run."""

from retrainer.backends import open_workspace
from retrainer.core.promotion import settle
from retrainer.core.records import Connection, Judgement
from retrainer.core.report import write_report
from retrainer.core.result import RunResult
from retrainer.core.spec import Spec
from retrainer.tasks.step import step, this_run


def _describe(result: RunResult) -> str:
    if result.outcome == "promoted" and result.model:
        return f"{result.model.name} version {result.model.version}"
    return "nothing to register"


@step("register model", _describe)
def register_model(connection: Connection, spec: Spec, judgement: Judgement) -> RunResult:
    settled = settle(open_workspace(connection), spec, judgement, this_run())
    return write_report(connection.home, spec.name, settled)
