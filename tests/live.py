"""Removes what a contract test left in a real workspace. Azure archives jobs and assets, and deletes none."""

from contextlib import suppress

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.backends.azure.client.errors import NotFoundError
from retrainer.backends.azure.monitoring.artifacts import artifacts_of


def clean_up(project):
    workspace, name = project.workspace, project.name
    session, folders = workspace.session, [folder_of(name)]
    for entry in workspace.jobs.list(name):
        workspace.jobs.cancel(entry.name)
        folders += [artifacts_of(each.name) for each in (entry, *workspace.jobs.get(entry.name).trials)]
        session.call("archive a job", lambda client, job=entry.name: client.jobs.archive(job))
    assets = [("models", name), ("environments", f"retrainer-{name}")]
    for kind, asset in assets + [("data", f"retrainer-{name}-{part}") for part in ("data", "train")]:
        with suppress(NotFoundError):
            session.call("archive an asset", lambda client, k=kind, a=asset: getattr(client, k).archive(a))
    blobs = Blobs(session)
    for folder in folders:
        for blob in blobs.under(folder).values():
            blobs.call(folder, "delete in", lambda container, path=blob.name: container.delete_blob(path))
