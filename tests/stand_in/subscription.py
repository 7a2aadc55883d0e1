"""What ARM keeps outside the workspace: resource providers, and Azure Monitor's autoscale settings."""

from tests.stand_in.web import RefusalError, paged, route

_SETTINGS = "/subscriptions/[^/]+/resourceGroups/[^/]+/providers/Microsoft.Insights/autoscalesettings"


@route("GET", "/subscriptions/[^/]+/providers/{}")
def get_provider(workspace, request, name):
    state = "NotRegistered" if name in workspace.unregistered else "Registered"
    return {"namespace": name, "registrationState": state}


@route("GET", _SETTINGS)
def list_autoscale(workspace, request):
    return paged(workspace, request, list(workspace.autoscale.values()))


@route("PUT", _SETTINGS + "/{}")
def put_autoscale(workspace, request, name):
    target = request.body["properties"]["targetResourceUri"].lower()
    deployments = (
        one for each in workspace.endpoints["online"].values() for one in each.deployments.values()
    )
    if target not in [each["id"].lower() for each in deployments]:
        raise RefusalError(400, "TargetResourceNotFound")
    workspace.autoscale[name] = request.body | {"name": name}
    return workspace.autoscale[name]


@route("DELETE", _SETTINGS + "/{}")
def delete_autoscale(workspace, request, name):
    workspace.autoscale.pop(name, None)
