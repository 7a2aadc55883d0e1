"""Shows a run's report where people look: in Prefect and in MLflow. Failing to must not fail the run."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from prefect.artifacts import create_markdown_artifact

from retrainer.core.errors import RetrainerError
from retrainer.core.events import Note, emit
from retrainer.core.records import Judgement
from retrainer.core.report import PLOTS_FOLDER
from retrainer.core.report.summary import escape_markdown, summary_of
from retrainer.core.report.tables import headline
from retrainer.core.result import RunResult
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace


def publish_report(workspace: Workspace, spec: Spec, judgement: Judgement, result: RunResult) -> None:
    verdict, key = headline(spec.name, result), re.sub("[^a-z0-9]", "-", spec.name.lower())
    with _noting("The summary could not be sent to Prefect"):
        create_markdown_artifact(
            summary_of(verdict, result), key=f"{key}-report", description=escape_markdown(verdict)
        )
    plots, run_id = result.report.with_name(PLOTS_FOLDER), judgement.challenger.run_id
    if run_id and result.outcome != "unchanged" and any(plots.iterdir()):
        with _noting("The plots could not be sent to MLflow"):
            # A challenger may be judged again, and Azure never replaces an artifact.
            workspace.jobs.attach(run_id, plots, f"report/{result.report.parent.name}")


@contextmanager
def _noting(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # A foreign error's text may hold a signed URL.
        emit(Note(f"{what}: {error.cause if isinstance(error, RetrainerError) else type(error).__name__}"))
