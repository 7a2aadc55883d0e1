"""What online and batch endpoints share: one change at a time, and no traffic to what cannot take it."""

import re
import secrets
from dataclasses import dataclass, field

from tests.stand_in import schemas
from tests.stand_in.compute import advance, operation
from tests.stand_in.web import Reply, UserError, found, paged, route

_ENDPOINT = "WS/(online|batch)Endpoints/{}"
_ROUTES = {"online": "score", "batch": "jobs"}
_SETTLED = ("Succeeded", "Failed")


@dataclass
class Endpoint:
    resource: dict
    key: str = field(default_factory=secrets.token_hex)
    deployments: dict = field(default_factory=dict)
    # Of each online deployment.
    hosts: dict = field(default_factory=dict)
    traffic: dict = field(default_factory=dict)

    def check_idle(self):
        if any(
            each["properties"]["provisioningState"] not in _SETTLED
            for each in (self.resource, *self.deployments.values())
        ):
            raise UserError(409, "Conflict", "Another operation is under way.")

    def close(self):
        for host in self.hosts.values():
            host.stop()


def _check_name(name):
    if not re.fullmatch(r"[a-zA-Z][a-zA-Z0-9-]{1,30}[a-zA-Z0-9]", name):
        raise UserError(400, "BadRequest", f"{name} is not a valid name.")


def _obstacle(workspace):
    if workspace.unregistered:
        message = "Resource provider [N/A] isn't registered with Subscription [N/A]."
        return {"code": "SubscriptionNotRegistered", "message": message}
    if workspace.properties.get("managedNetwork", {}).get("status", {}).get("status") == "Inactive":
        return {"code": "BadArgument", "message": "The workspace's managed network is not provisioned."}
    return None


@route("PUT", _ENDPOINT)
def put_endpoint(workspace, request, kind, name):
    _check_name(name)
    schemas.check(request, f"workspaces_{kind}Endpoints", names_only=True)
    body, earlier = request.body["properties"], workspace.endpoints[kind].get(name)
    default = body.get("defaults", {}).get("deploymentName")
    traffic = body.get("traffic", {}) | ({default: 100} if default else {})
    if earlier:
        earlier.check_idle()
    if body.get("compute"):
        found(workspace.computes, body["compute"].rpartition("/")[2])
    ready = [
        key
        for key, each in (earlier.deployments if earlier else {}).items()
        if each["properties"]["provisioningState"] == "Succeeded"
    ]
    if sum(traffic.values()) not in (0, 100) or not set(traffic) <= set(ready):
        raise UserError(400, "BadRequest", f"{traffic} must add up to 100 over deployments that succeeded.")
    properties = {"properties": {}} | body | {"provisioningState": "Updating" if earlier else "Creating"}
    properties["scoringUri"] = earlier.resource["properties"]["scoringUri"] if earlier else None
    fields = {key: request.body.get(key) for key in ("location", "tags", "identity")}
    resource = workspace.resource(f"{kind}Endpoints/{name}", properties, **fields)
    (endpoint := workspace.endpoints[kind].setdefault(name, Endpoint(resource))).resource = resource

    def finish():
        if kind == "online" and (error := _obstacle(workspace)):
            properties["provisioningState"] = "Failed"
            return error
        properties["provisioningState"], endpoint.traffic = "Succeeded", traffic
        properties["scoringUri"] = f"{workspace.url}/{workspace.name}/{kind}/{name}/{_ROUTES[kind]}"
        workspace.rollout += [("route", traffic)] if earlier else []
        return None

    return operation(workspace, 200 if earlier else 201, resource, finish, "mfe")


@route("GET", _ENDPOINT)
def get_endpoint(workspace, request, kind, name):
    advance(workspace)
    return found(workspace.endpoints[kind], name).resource


@route("GET", "WS/(online|batch)Endpoints")
def list_endpoints(workspace, request, kind):
    return paged(workspace, request, [each.resource for each in workspace.endpoints[kind].values()])


@route("DELETE", _ENDPOINT)
def delete_endpoint(workspace, request, kind, name):
    if (endpoint := workspace.endpoints[kind].get(name)) is None:
        return Reply(b"", 204)
    endpoint.check_idle()
    endpoint.resource["properties"]["provisioningState"] = "Deleting"
    return operation(workspace, 202, None, lambda: workspace.endpoints[kind].pop(name).close(), "mfe")


def add_deployment(workspace, request, kind, name, deployment, start):
    """`start` returns an error, if it fails."""
    _check_name(deployment)
    schemas.check(request, f"workspaces_{kind}Endpoints_deployments", names_only=True)
    (endpoint := found(workspace.endpoints[kind], name)).check_idle()
    properties = request.body["properties"] | {"provisioningState": "Creating"}
    fields = {key: request.body.get(key) for key in ("location", "tags", "sku")}
    endpoint.deployments[deployment] = workspace.resource(
        f"{kind}Endpoints/{name}/deployments/{deployment}", properties, **fields
    )
    workspace.rollout.append(("add", deployment))

    def finish():
        error = start()
        properties["provisioningState"] = "Failed" if error else "Succeeded"
        return error

    return operation(workspace, 201, endpoint.deployments[deployment], finish, "mfe")


@route("GET", f"{_ENDPOINT}/deployments(?:/{{}})?")
def get_deployments(workspace, request, kind, name, deployment):
    every = found(workspace.endpoints[kind], name).deployments
    return found(every, deployment) if deployment else paged(workspace, request, [*every.values()])


@route("DELETE", f"{_ENDPOINT}/deployments/{{}}")
def delete_deployment(workspace, request, kind, name, deployment):
    endpoint = found(workspace.endpoints[kind], name)
    if deployment not in endpoint.deployments:
        return Reply(b"", 204)
    endpoint.check_idle()
    if deployment in endpoint.traffic:
        raise UserError(400, "BadRequest", f"{deployment} has traffic, so it cannot be deleted.")
    endpoint.deployments[deployment]["properties"]["provisioningState"] = "Deleting"

    def finish():
        del endpoint.deployments[deployment]
        workspace.rollout.append(("remove", deployment))
        if host := endpoint.hosts.pop(deployment, None):
            host.stop()

    return operation(workspace, 202, None, finish, "mfe")
