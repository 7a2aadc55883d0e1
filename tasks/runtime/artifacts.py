"""Shows a run's report where people look: in Prefect and in MLflow. Failing to must not fail the run."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from prefect.artifacts import create_markdown_artifact
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactCreate
from prefect.client.schemas.filters import ArtifactFilter, ArtifactFilterKey
from prefect.client.schemas.sorting import ArtifactSort

from retrainer.core.base.events import Note, Output, emit
from retrainer.core.errors import RetrainerError
from retrainer.core.records import Decided, Judgement, ModelVersion, MonitorResult
from retrainer.core.records.results import RunResult
from retrainer.core.registry.mlflow_tags import HOLDOUT_PREFIX, version_description
from retrainer.core.report.history import HEALTH, history_file, write_history
from retrainer.core.report.links import links_of
from retrainer.core.report.summary import escape_markdown, link_line, pages_of, summary_of
from retrainer.core.report.tables import headline
from retrainer.core.report.writing import PLOTS_FOLDER, latest_result
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.core.workspace.state_folder import home_beside
from retrainer.tasks.runtime.step import flow_run_url


def publish_report(workspace: Workspace, spec: Spec, judgement: Judgement, result: RunResult) -> None:
    verdict, home = headline(spec.name, result), home_beside(spec.file)
    links, is_news = links_of(home, spec.name, result), result.outcome != "unchanged"
    with _noting("The summary could not be sent to Prefect"):
        summary = summary_of(verdict, result, links)
        create_markdown_artifact(summary, key=_key(spec, "report"), description=escape_markdown(verdict))
    if links.history:
        emit(Output("\n".join(f"{title}: {url}" for title, url in pages_of(links, result).items() if url)))
    if is_news or not history_file(home, spec.name).exists():
        with _noting("The model's history could not be written"):
            write_history(workspace, home, spec)
    if (run_id := judgement.challenger.run_id) and is_news:
        with _noting("The report could not be sent to MLflow"), tempfile.TemporaryDirectory() as scratch:
            shutil.copytree(result.report.with_name(PLOTS_FOLDER), scratch, dirs_exist_ok=True)
            shutil.copy(result.report, scratch)
            # A challenger may be judged again, and Azure never replaces an artifact.
            workspace.jobs.attach(run_id, Path(scratch), f"report/{result.report.parent.name}")
            scores = {HOLDOUT_PREFIX + name: score for name, score in judgement.challenger.holdout.items()}
            pages = {
                "Run in Prefect": flow_run_url(),
                "Report": links.report(result.report),
                "History": links.history,
            }
            workspace.jobs.annotate(run_id, scores, f"{escape_markdown(verdict)} {link_line(pages)}")


def publish_health(spec: Spec, result: MonitorResult) -> None:
    title = escape_markdown(f"{spec.name}, version {result.champion}: {HEALTH[result.status]}")
    history = links_of(home_beside(spec.file), spec.name, None).history
    lines = [link_line({"History": history}) or escape_markdown(result.report)]
    lines += map(escape_markdown, (result.reason, *result.notes))
    with _noting("The summary could not be sent to Prefect"):
        create_markdown_artifact(
            "\n\n".join([f"### {title}", *lines]), key=_key(spec, "health"), description=title
        )


def publish_decision(spec: Spec, decided: Decided) -> None:
    home, title = home_beside(spec.file), escape_markdown(decided.message)
    links = links_of(home, spec.name, latest_result(home, spec.name))
    version = {f"Version {decided.version}": links.version(decided.version)} if decided.version else {}
    with _noting("The summary could not be sent to Prefect"):
        text = f"### {title}\n\n{link_line({'History': links.history} | version)}"
        create_markdown_artifact(text, key=_key(spec, "report"), description=title)


def publish_manual_change(client: SyncPrefectClient, spec: Spec, champion: ModelVersion) -> None:
    """After a rollback or a promotion by hand, the latest run's summary would name the wrong champion."""
    if not (champion.lineage and champion.lineage.by_hand):
        return
    key, home = _key(spec, "report"), home_beside(spec.file)
    latest = client.read_artifacts(
        artifact_filter=ArtifactFilter(key=ArtifactFilterKey(any_=[key])),
        sort=ArtifactSort.CREATED_DESC,
        limit=1,
    )
    if latest and latest[0].created and latest[0].created > champion.created:
        return
    how = (
        "Rolled back"
        if champion.lineage.restores
        else "Released"
        if champion.lineage.release
        else "Promoted by hand"
    )
    title = escape_markdown(f"{how}: version {champion.version} of {spec.name} is the champion.")
    links = links_of(home, spec.name, latest_result(home, spec.name))
    pages = link_line(
        {"History": links.history, f"Version {champion.version}": links.version(champion.version)}
    )
    text = f"### {title}\n\n{pages}\n\n{escape_markdown(version_description(champion.lineage))}"
    client.create_artifact(ArtifactCreate(key=key, type="markdown", description=title, data=text))


def _key(spec: Spec, subject: str) -> str:
    return f"{re.sub('[^a-z0-9]', '-', spec.name.lower())}-{subject}"


@contextmanager
def _noting(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # A foreign error's text may hold a signed URL.
        emit(Note(f"{what}: {error.cause if isinstance(error, RetrainerError) else type(error).__name__}"))
