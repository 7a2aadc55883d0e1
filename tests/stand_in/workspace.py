"""One workspace's state, its storage routes, and the faults that a test has asked for."""

import re
import threading
from collections import Counter
from datetime import UTC, datetime

from tests.stand_in.access import BLOB_WRITER, OPERATOR, READER, SCIENTIST
from tests.stand_in.storage import ACCOUNT
from tests.stand_in.web import RefusalError, UserError, found, route

STORES = {"workspaceblobstore": "blobs", "workspaceartifactstore": "artifacts", "lake": "lake"}


class Workspace:
    def __init__(self, server, name):
        self.server, self.storage, self.url, self.name = server, server.storage, server.url, name
        self.coordinates = {
            "subscription_id": f"sub-{name}",
            "resource_group": "group",
            "workspace_name": name,
        }
        self.subscription = f"/subscriptions/sub-{name}"
        self.group = f"{self.subscription}/resourceGroups/group"
        self.id = f"{self.group}/providers/Microsoft.MachineLearningServices/workspaces/{name}"
        self.tracking_uri = f"{self.url.replace('https', 'azureml')}/mlflow/v1.0{self.id}"
        self.lock = threading.RLock()
        self.assets = {kind: {} for kind in ("data", "environments", "models", "codes", "components")}
        self.archived, self.computes, self.operations, self.jobs = set(), {}, {}, {}
        self.endpoints = {"online": {}, "batch": {}}
        # Each change in an endpoint, and each request that a deployment answered.
        self.rollout = []
        self.requests, self.bugs = [], []
        # Each request that had a JSON answer, with that answer as it was sent.
        self.replies = []
        self._faults, self._injected = [], Counter()
        # For tests to set.
        self.tokens_from = 0
        # How many times faster than the clock a job's time passes.
        self.hurry = 1
        self.cores = {"standardDSv2Family": 100, "standardNCASv3_T4Family": 8, "standardNCADSA100v4Family": 0}
        # Families that cannot be deployed on any tier.
        self.barred = set()
        self.roles = {SCIENTIST, OPERATOR, READER, BLOB_WRITER}
        # The datastores that have no credential, and the workspace's user-assigned identity.
        self.keyless, self.assigned_identity = set(), None
        # The status with which a private link refuses the caller.
        self.private_link = None
        # The resource providers that the subscription lacks, and more of the workspace's properties.
        self.unregistered, self.properties = set(), {}
        self.autoscale = {}
        # The steps that a pipeline may reuse.
        self.steps = {}
        # Where the evidence is mixed, the service can behave either way.
        self.lists_times = self.refuses_second_put = self.restarts_in_place = False
        self.honours_batch_names = self.lists_endpoint_sizes = True
        # No job goes on from one of these statuses.
        self.held_in = set()
        # By method and path. See recordings.py.
        self.recorded = {}
        self.no_nodes = self.search_lags = self.instances_begin_stopped = False
        # The next jobs fail, each with an error, a log's path and its text.
        self.doomed = []
        # Asked of each running job and its folder: is its node taken back now?
        self.preempts = lambda job, folder: False
        self.builds_environments = False
        # Given a new online deployment's folder, with its `code` and `model`, before it starts.
        self.tampers = lambda folder: None
        for store in STORES:
            self.storage.service.create_container(self.container(store))

    def container(self, datastore):
        return f"{self.name}-{found(STORES, datastore)}"

    def blob_url(self, container, path=""):
        return f"{self.url}/{ACCOUNT}/{container}/{path}".removesuffix("/")

    def locate(self, uri):
        """The container and path of a datastore path, a blob's URL or a data asset."""
        if asset := re.search(r"/data/([^/]+)/versions/([^/]+)$", uri):
            return self.locate(found(found(self.assets["data"], asset[1]), asset[2])["properties"]["dataUri"])
        if model := re.search(r"/models/([^/]+)/versions/([^/]+)$", uri):
            return self.locate(self.assets["models"][model[1]][model[2]]["properties"]["modelUri"])
        if stored := re.search(r"datastores/([^/]+)/paths/(.*)", uri):
            return self.container(stored[1]), stored[2]
        return tuple(uri.partition(f"/{ACCOUNT}/")[2].partition("/")[::2])

    def resource(self, path, properties, **fields):
        now = datetime.now(UTC).isoformat()
        times = {"createdAt": now, "lastModifiedAt": now}
        return {
            "id": f"{self.id}/{path}",
            "name": path.split("/")[-1],
            "properties": properties,
            "systemData": times,
            **fields,
        }

    def fetch(self, asset, folder):
        """Downloads a version of code or of a model."""
        kind, name, _, version = asset.split("/")[-4:]
        uri = found(found(self.assets[kind], name), version)["properties"][f"{kind[:-1]}Uri"]
        return self.storage.get_folder(*self.locate(uri), folder)

    def versions(self, kind):
        return {name: list(versions) for name, versions in self.assets[kind].items()}

    def writes(self):
        return [kind for kind, _, writes in self.requests if writes]

    def inject(self, fault, kinds=None, times=1):
        """Requests of each matching kind, or each kind of write, meet the fault this many times.

        A fault is a status, a RefusalError, "drop", or "lose_reply" for a request that is carried out first.
        """
        if isinstance(fault, int):
            fault = RefusalError(
                fault, f"Injected{fault}", **({"retry-after-ms": "1"} if fault == 429 else {})
            )
        self._faults.append((fault, kinds, times))

    def faulted(self):
        return {kind for _, kind in self._injected}

    def note(self, kind, request, *, writes):
        """Records a request, and returns its fault if it has one."""
        with self.lock:
            self.requests.append((kind, request, writes))
            for number, (fault, kinds, times) in enumerate(self._faults):
                if (re.fullmatch(kinds, kind) if kinds else writes) and self._injected[number, kind] < times:
                    self._injected[number, kind] += 1
                    return fault
        return None

    def blob_kind(self, request):
        """Such as "PUT code", "GET log" or "PUT datasets train.csv"."""
        container, _, path = request.path.removeprefix(f"/{ACCOUNT}/").partition("/")
        path = path or request.query.get("prefix", "")
        if "-code" in container:
            what = "code metadata" if request.query.get("comp") == "metadata" else "code"
        elif "logs/" in path:
            what = "log"
        elif own := re.fullmatch(r"retrainer/[^/]+/(\w+)/(?:[^/]+/)*(.*)", path):
            record = (
                "records lineage"
                if b'"holdout":{' in (request.body or b"") and b'"source":"' in request.body
                else "records"
            )
            what = record if own[1] == "records" else f"{own[1]} {own[2]}"
        else:
            what = container.partition("-")[2]
        return f"{request.method} {what}"


@route("GET", "WS")
def get_workspace(workspace, request):
    if request.path != workspace.id:
        raise RefusalError(404, "ResourceNotFound")
    properties = {
        "discoveryUrl": f"{workspace.url}/discovery/{workspace.name}",
        "mlFlowTrackingUri": workspace.tracking_uri,
        "storageAccount": f"{workspace.group}/providers/Microsoft.Storage/storageAccounts/lab",
        "publicNetworkAccess": "Disabled" if workspace.private_link else "Enabled",
    } | workspace.properties
    if workspace.assigned_identity:
        properties["primaryUserAssignedIdentity"] = workspace.assigned_identity
    return {"id": workspace.id, "name": workspace.name, "location": "westeurope", "properties": properties}


@route("GET", "/discovery/{}")
def discover(workspace, request, name):
    return {"api": workspace.url}


@route("GET", "WS/datastores/{}")
def get_datastore(workspace, request, name):
    properties = {
        "datastoreType": "AzureBlob",
        "accountName": f"{workspace.url.removeprefix('https://')}/lab",
        "endpoint": "local",
        "protocol": "https",
        "containerName": workspace.container(name),
        "credentials": {"credentialsType": "None" if name in workspace.keyless else "AccountKey"},
    }
    return workspace.resource(f"datastores/{name}", properties)


@route("POST", "WS/datastores/{}/listSecrets", writes=False)
def list_secrets(workspace, request, name):
    if name in workspace.keyless:
        raise UserError(400, "BadArgument", "The datastore has no secrets.")
    return {"secretsType": "Sas", "sasToken": workspace.storage.signature(workspace.container(name))}
