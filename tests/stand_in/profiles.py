"""Workspaces that differ from the plainest one, each as a function that changes a workspace."""

from tests.stand_in.workspace import STORES


def new_subscription(workspace):
    """It has no quota for the series before v5, and cannot deploy them on spot nodes either."""
    workspace.cores |= {"standardDSv2Family": 0, "standardDDSv5Family": 48}
    workspace.barred = {"standardDSv2Family"}


def no_storage_keys(workspace):
    workspace.keyless = set(STORES)


def restarting_spot_nodes(workspace):
    """Each job on a spot node loses it once, and Azure starts the same job again."""
    workspace.restarts_in_place = True
    workspace.preempts = lambda job, folder: job.is_spot and job.restarts == 0
