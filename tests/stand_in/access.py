"""Who may do what: roles, storage that takes no keys, and a private link."""

from tests.stand_in.web import RefusalError, UserError, route

_WORKSPACES = "Microsoft.MachineLearningServices/workspaces"
_BLOBS = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs"
SCIENTIST, OPERATOR, READER = "AzureML Data Scientist", "AzureML Compute Operator", "Reader"
BLOB_WRITER, BLOB_READER = "Storage Blob Data Contributor", "Storage Blob Data Reader"
MONITOR = "Monitoring Contributor"
# The parts of Azure's built-in roles that matter here.
ROLES = {
    SCIENTIST: {
        "actions": [f"{_WORKSPACES}/*/{verb}" for verb in ("read", "action", "delete", "write")],
        "notActions": [
            f"{_WORKSPACES}/{each}" for each in ("write", "computes/*/write", "computes/*/delete")
        ],
    },
    OPERATOR: {"actions": [f"{_WORKSPACES}/computes/*"]},
    READER: {"actions": ["*/read"]},
    MONITOR: {"actions": ["Microsoft.Insights/*"]},
    BLOB_WRITER: {"dataActions": [f"{_BLOBS}/{verb}" for verb in ("read", "write", "delete")]},
    BLOB_READER: {"dataActions": [f"{_BLOBS}/read"]},
}
_NEEDED = {"put_compute": OPERATOR, "list_sizes": READER, "list_usages": READER, "list_secrets": SCIENTIST}
_NEEDED |= {
    "list_autoscale": READER,
    "get_provider": READER,
    "put_autoscale": MONITOR,
    "delete_autoscale": MONITOR,
}
_PRIVATE_LINK = {
    502: "Access to workspace was denied based on workspace private link configuration.",
    401: "None of the workspaces are accessible from outside of the designated private link.",
}
# ARM answers these itself, so no private link is in their way.
_OF_ARM = ("get_workspace", "list_permissions", "list_sizes", "list_usages")


def admit(workspace, handler, *, writes):
    if workspace.private_link and handler not in _OF_ARM:
        raise UserError(workspace.private_link, "Forbidden", _PRIVATE_LINK[workspace.private_link])
    role = _NEEDED.get(handler, SCIENTIST if writes else None)
    if role and role not in workspace.roles:
        raise RefusalError(403, "AuthorizationFailed", f"The client is not authorized to {handler}.")


def admit_to_blobs(workspace, *, writes):
    """For a request that carries a token in place of a signature."""
    if not workspace.roles & ({BLOB_WRITER} if writes else {BLOB_WRITER, BLOB_READER}):
        raise RefusalError(403, "AuthorizationPermissionMismatch")


def data_error(job):
    """The error of a job that cannot reach its inputs or outputs, if it cannot."""
    workspace, body = job.workspace, job.body
    places = [*body.get("inputs", {}).values(), *body.get("outputs", {}).values()]
    containers = {workspace.locate(each["uri"])[0] for each in places if "uri" in each}
    if not containers & {workspace.container(store) for store in workspace.keyless}:
        return None
    asked = (body.get("identity") or {}).get("identityType")
    own = workspace.computes[job.compute].get("identity") if job.compute else None
    # A batch deployment's cluster mounts the data, and reads a model only with a user-assigned identity.
    takes_model = any(each.get("jobInputType") == "mlflow_model" for each in places)
    in_batch = job.root.deployed is not None
    if in_batch and (
        not own or (takes_model and "User" not in own["type"] and "workspaceblobstore" in workspace.keyless)
    ):
        reason = "Some(NoIdentityOnCompute)"
    elif asked == "UserIdentity":
        reason = None if BLOB_WRITER in workspace.roles else "None"
    elif own or (asked == "Managed" and not job.compute and workspace.assigned_identity):
        reason = None
    else:
        reason = "Some(NoIdentityOnCompute)"
    message = (
        "Error Code: ScriptExecution.StreamAccess.Authentication\nNative Error: error in streaming from "
        f"input data sources\n\tStreamError(PermissionDenied({reason}))\nError Message: Access denied."
    )
    return reason and {"code": "UserError", "message": message}


@route("GET", "(/subscriptions/.*)/providers/Microsoft.Authorization/permissions")
def list_permissions(workspace, request, scope):
    on_storage = "Microsoft.Storage" in scope
    held = [role for role in sorted(workspace.roles) if role == READER or ("Blob" in role) == on_storage]
    empty = {key: [] for key in ("actions", "notActions", "dataActions", "notDataActions")}
    return {"value": [empty | ROLES[role] for role in held]}
