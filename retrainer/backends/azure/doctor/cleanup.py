"""Removes what a throwaway spec left in a workspace. Azure archives jobs and assets, and deletes none."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import Any

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.errors import NotFoundError
from retrainer.backends.azure.client.session import Session
from retrainer.backends.azure.provisioning.targets import RECENT_JOBS
from retrainer.backends.azure.status.artifacts import artifacts_of
from retrainer.core.errors import RetrainerError
from retrainer.core.workspace.protocols import Workspace


def recent_jobs_of(session: Session, name: str) -> list[Any]:
    """Without the filter by tag, which is itself an assumption."""
    recent = session.call("list the jobs", lambda c: [*islice(filter(None, c.jobs.list()), RECENT_JOBS)])
    return [job for job in recent if job.name.startswith(f"{name}-")]


def clean_up(workspace: Workspace, session: Session, name: str) -> None:
    """Goes on after a refusal, since a job that is left running costs money. Then raises the first."""
    jobs, refusals = workspace.jobs, list[RetrainerError]()

    def attempt(action: Callable[[], object]) -> None:
        try:
            with suppress(NotFoundError):
                action()
        except RetrainerError as error:
            refusals.append(error)

    def archive(kind: str, asset: str) -> None:
        session.call(f"archive {asset}", lambda client: attrgetter(kind)(client).archive(asset))

    def delete_files(job: str) -> None:
        found = jobs.get(job)
        # The report of a failure points to its log.
        if found and found.status != "failed":
            for each in (job, *(trial.name for trial in found.trials)):
                Blobs(session).delete_all(artifacts_of(each))

    names: list[str] = []
    attempt(lambda: names.extend(job.name for job in recent_jobs_of(session, name)))
    for step in (jobs.cancel, delete_files, partial(archive, "jobs")):
        for job in names:
            attempt(partial(step, job))
    assets = [("models", name), ("environments", f"retrainer-{name}")]
    for kind, asset in assets + [("data", f"retrainer-{name}-{part}") for part in ("data", "train")]:
        attempt(partial(archive, kind, asset))
    attempt(partial(Blobs(session).delete_all, folder_of(name)))
    if refusals:
        raise RetrainerError(
            f"Some of {name} is left. {refusals[0].cause}", "Remove the rest in Azure ML Studio."
        )
