"""Removes what a throwaway spec left in a workspace. Azure archives jobs and assets, and deletes none."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.errors import NotFoundError
from retrainer.backends.azure.monitoring.artifacts import artifacts_of
from retrainer.core.errors import RetrainerError

if TYPE_CHECKING:
    from retrainer.backends.azure.workspace import AzureWorkspace


def clean_up(workspace: "AzureWorkspace", name: str) -> None:
    """Goes on after a refusal, since a job that is left running costs money. Then raises the first."""
    session, jobs, refusals = workspace.session, workspace.jobs, list[RetrainerError]()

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
        for each in (job, *(trial.name for trial in (found.trials if found else ()))):
            Blobs(session).delete_all(artifacts_of(each))

    names = [entry.name for entry in jobs.list(name)]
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
