"""Compute targets with their long-running operations, and the region's sizes and quota."""

import math
import re

from tests.stand_in import schemas
from tests.stand_in.web import REGION, Reply, UserError, found, paged, route

# Family, cores, GPUs and an invented price.
SIZES = {
    "Standard_DS3_v2": ("standardDSv2Family", 4, 0, 0.25),
    "Standard_DS4_v2": ("standardDSv2Family", 8, 0, 0.5),
    "Standard_D2ds_v5": ("standardDDSv5Family", 2, 0, 0.125),
    "Standard_D4ds_v5": ("standardDDSv5Family", 4, 0, 0.3),
    "Standard_D8ds_v5": ("standardDDSv5Family", 8, 0, 0.6),
    "Standard_D4pds_v5": ("standardDDSv5Family", 4, 0, 0.2),
    "Standard_NC4as_T4_v3": ("standardNCASv3_T4Family", 4, 1, 0.75),
    "Standard_NC24ads_A100_v4": ("standardNCADSA100v4Family", 24, 1, 4.0),
}


def facts_of(size):
    return next((facts for name, facts in SIZES.items() if name.lower() == size.lower()), ("", 0, 0, 0))


def reserved_by_endpoints(workspace, family):
    """Cores. Each managed deployment holds a fifth more instances than it runs."""
    held = [
        (facts_of(each["properties"].get("instanceType", "")), each["sku"]["capacity"])
        for endpoint in workspace.endpoints["online"].values()
        for each in endpoint.deployments.values()
        if each["properties"]["endpointComputeType"] == "Managed"
    ]
    return sum(math.ceil(count * 6 / 5) * facts[1] for facts, count in held if facts[0] == family)


def operation(workspace, status, body, finish, service="compute"):
    """Ends at the second look at it or at its target. `finish` returns an error, if it fails."""
    number = str(len(workspace.operations))
    workspace.operations[number] = {"looks": 0, "finish": finish}
    region = f"{workspace.subscription}/providers/Microsoft.MachineLearningServices/locations/westeurope"
    poll = f"{workspace.url}{region}/{service}OperationsStatus/{number}"
    return Reply(body, status, {"Azure-AsyncOperation": poll, "retry-after-ms": "20"})


def advance(workspace):
    for each in workspace.operations.values():
        each["looks"] += 1
        if each["looks"] == 2:
            each["error"] = each["finish"]()


@route("GET", f"{REGION}/(?:compute|mfe)OperationsStatus/{{}}")
def get_operation(workspace, request, number):
    advance(workspace)
    asked = workspace.operations[number]
    status = "InProgress" if "error" not in asked else "Failed" if asked["error"] else "Succeeded"
    error = {"error": asked["error"]} if status == "Failed" else {}
    return Reply({"status": status, **error}, headers={"retry-after-ms": "20"})


@route("PUT", "WS/computes/{}")
def put_compute(workspace, request, name):
    schemas.check(request, "workspaces_computes", names_only=True)
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{2,23}", name) or re.search(r"-\d*$", name):
        raise UserError(400, "BadRequest", f"{name} is not a valid name for a compute.")
    outer = request.body["properties"] | {"provisioningState": "Creating"}
    outer["computeType"] = {"amlcompute": "AmlCompute", "computeinstance": "ComputeInstance"}[
        outer["computeType"].lower()
    ]
    inner = outer["properties"]
    family, cores, *_ = facts_of(inner["vmSize"])
    inner["vmSize"] = inner["vmSize"].upper()
    if (
        name in workspace.computes
        and workspace.computes[name]["properties"]["properties"]["vmSize"] != inner["vmSize"]
    ):
        raise UserError(400, "BadRequest", "The size of a compute cannot change.")
    fields = {key: request.body.get(key) for key in ("location", "tags", "identity")}
    workspace.computes[name] = workspace.resource(f"computes/{name}", outer, **fields)
    del workspace.computes[name]["systemData"]

    def finish():
        least = cores * inner.get("scaleSettings", {}).get("minNodeCount", 1)
        if family in workspace.barred or least > workspace.cores.get(family, 0):
            error = {"code": "ClusterMinNodesExceedCoreQuota", "message": f"The {family} quota is too low."}
            outer.update(provisioningState="Failed", provisioningErrors=[{"error": error}])
            return error
        outer["provisioningState"] = "Succeeded"
        if outer["computeType"] == "ComputeInstance":
            inner["state"] = "Stopped" if workspace.instances_begin_stopped else "Running"
        return None

    return operation(workspace, 201, workspace.computes[name], finish)


@route("POST", "WS/computes/{}/(start|stop)")
def switch_instance(workspace, request, name, action):
    inner = found(workspace.computes, name)["properties"]["properties"]
    before, during, after = {
        "start": ("Stopped", "Starting", "Running"),
        "stop": ("Running", "Stopping", "Stopped"),
    }[action]
    if inner["state"] != before:
        raise UserError(409, "Conflict", f"The instance is {inner['state']}.")
    inner["state"] = during
    return operation(workspace, 202, None, lambda: inner.update(state=after))


@route("GET", "WS/computes/{}")
def get_compute(workspace, request, name):
    advance(workspace)
    return found(workspace.computes, name)


@route("GET", "WS/computes")
def list_computes(workspace, request):
    return paged(workspace, request, [*workspace.computes.values()])


@route("POST", "WS/computes/{}/listNodes", writes=False)
def list_nodes(workspace, request, name):
    busy = [job for job in workspace.jobs.values() if job.compute == name and job.processes and not job.ended]
    return {"nodes": [{"nodeId": job.name, "nodeState": "running", "runId": job.name} for job in busy]}


@route("GET", f"{REGION}/vmSizes")
def list_sizes(workspace, request):
    def described(name, family, cores, gpus, price):
        tiers = (("Windows", "Standard", 2), ("Linux", "Standard", 1), ("Linux", "LowPriority", 0.2))
        values = [{"osType": os, "vmTier": tier, "retailPrice": price * share} for os, tier, share in tiers]
        prices = {"billingCurrency": "USD", "unitOfMeasure": "OneHour", "values": values}
        uses = ["AmlCompute", "ComputeInstance", *["MIR"] * workspace.lists_endpoint_sizes]
        hardware = {"vCPUs": cores, "gpus": gpus, "memoryGB": 3.5 * cores, "lowPriorityCapable": True}
        about = {"name": name, "family": family, "supportedComputeTypes": uses, "estimatedVMPrices": prices}
        return about | hardware

    return {"value": [described(name, *facts) for name, facts in SIZES.items()]}


@route("GET", f"{REGION}/usages")
def list_usages(workspace, request):
    limits = [
        ("totalLowPriorityCores", "TotalLowPriorityCores", 50),
        ("totalDedicatedCores", "TotalDedicatedCores", 200),
    ]
    for family in dict.fromkeys(facts[0] for facts in SIZES.values()):
        cores = workspace.cores.get(family, 0)
        limits += [("vmFamily/dedicatedCores", family, cores), ("vmFamily/lowPriorityCores", family, -1)]
    usages = [
        {
            "type": f"Microsoft.MachineLearningServices/{kind}/usages",
            "name": {"value": name},
            "limit": limit,
            "currentValue": reserved_by_endpoints(workspace, name) if "dedicatedCores" in kind else 0,
        }
        for kind, name, limit in limits
    ]
    return {"value": usages}
