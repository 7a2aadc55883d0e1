"""Workspaces that differ from the plainest one, each as a function that changes a workspace."""

from tests.stand_in.workspace import STORES

_IDENTITY = (
    "/subscriptions/s/resourceGroups/g/providers/Microsoft.ManagedIdentity/userAssignedIdentities/scorer"
)
# A cluster that can score batches without storage keys.
SCORERS = {
    "name": "scorers",
    "identity": {"type": "user_assigned", "user_assigned_identities": [{"resource_id": _IDENTITY}]},
}


def managed_network(*hosts, status="Active", builder="builders"):
    rules = {f"rule{n}": {"type": "FQDN", "destination": host} for n, host in enumerate(hosts)}
    network = {
        "isolationMode": "AllowOnlyApprovedOutbound",
        "outboundRules": rules,
        "status": {"status": status},
    }
    return lambda workspace: workspace.properties.update(managedNetwork=network, imageBuildCompute=builder)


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
