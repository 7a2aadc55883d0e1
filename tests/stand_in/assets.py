"""Data, environments, models and code: named, versioned and immutable."""

import re
import uuid

from tests.stand_in import schemas
from tests.stand_in.web import Reply, UserError, found, paged, route

CURATED = {"sklearn-1.5": ["30", "31"], "acpt-pytorch-1.11-cuda11.3": ["9"]}
_CONTENT = ("dataUri", "dataType", "image", "condaFile", "build", "modelUri", "modelType", "codeUri")
_KINDS = "(data|environments|models|codes|components)"
_REGISTRY = (
    "/mferp/managementfrontend/subscriptions/[^/]+/resourceGroups/[^/]+/providers/[^/]+/registries/azureml"
)


def _put_version(workspace, request, kind, name, version):
    # The SDK's own body for code has a number where the schema wants text.
    schemas.check(request, f"workspaces_{kind}_versions", names_only=kind == "codes")
    properties = request.body["properties"]
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,254}", name) or (
        len(version) > 30 and not properties["isAnonymous"]
    ):
        raise UserError(400, "BadArgument", f"{name}:{version} is not a valid name and version.")
    if any(len(value) > 256 for value in (properties.get("tags") or {}).values()):
        raise UserError(400, "BadArgument", "A tag is too long.")
    versions = workspace.assets[kind].setdefault(name, {})
    if earlier := versions.get(version):
        if any(earlier["properties"].get(key) != properties.get(key) for key in _CONTENT):
            raise UserError(409, "ConflictError", f"{name}:{version} exists, and a version cannot change.")
        earlier["properties"]["tags"] = properties.get("tags")
        return earlier
    versions[version] = workspace.resource(f"{kind}/{name}/versions/{version}", properties)
    return Reply(versions[version], 201)


@route("PUT", "WS/data/{}/versions/{}")
def put_data(workspace, request, name, version):
    kinds = {each["properties"]["dataType"] for each in workspace.assets["data"].get(name, {}).values()}
    if kinds - {request.body["properties"]["dataType"]}:
        raise UserError(400, "BadArgument", f"The type of {name} was fixed when it was created.")
    return _put_version(workspace, request, "data", name, version)


@route("PUT", "WS/environments/{}/versions/{}")
def put_environment(workspace, request, name, version):
    if build := request.body["properties"].get("build"):
        container, folder = workspace.locate(build["contextUri"])
        sizes = [
            each.size for each in workspace.storage.service.get_container_client(container).list_blobs(folder)
        ]
        if len(sizes) > 100 or sum(sizes) > 2**20:
            raise UserError(400, "BadArgument", "The build context is too large.")
    return _put_version(workspace, request, "environments", name, version)


@route("PUT", "WS/codes/{}/versions/{}")
def put_code(workspace, request, name, version):
    return _put_version(workspace, request, "codes", name, version)


@route("PUT", "WS/components/{}/versions/{}")
def put_component(workspace, request, name, version):
    made = workspace.resource(f"components/{name}/versions/{version}", request.body["properties"])
    workspace.assets["components"].setdefault(name, {})[version] = made
    return Reply(made, 201)


@route("PUT", "WS/models/{}/versions/{}")
def put_model(workspace, request, name, version):
    if not version.isdecimal():
        raise UserError(400, "BadArgument", "A model's version must be a positive integer.")
    properties = request.body["properties"]
    if of_job := re.fullmatch(
        r"azureml://jobs/([^/]+)/outputs/artifacts/paths/(.*?)/?", properties["modelUri"]
    ):
        found(workspace.jobs, of_job[1])
        path = f"datastores/workspaceartifactstore/paths/ExperimentRun/dcid.{of_job[1]}/{of_job[2]}"
        properties["modelUri"] = (
            f"azureml://subscriptions/s/resourceGroups/g/workspaces/{workspace.name}/{path}"
        )
    container, path = workspace.locate(properties["modelUri"])
    if not workspace.storage.names(container, f"{path}/MLmodel"):
        raise UserError(400, "NoMatchingArtifactsFoundFromJob", f"There is no MLmodel in {path}.")
    reply = _put_version(workspace, request, "models", name, version)
    properties.update(flavors={}, jobName=of_job and of_job[1])
    return reply


@route("POST", "WS/codes/{}/versions/{}/startPendingUpload")
def start_code_upload(workspace, request, name, version):
    container = f"{workspace.name}-code{uuid.uuid4().hex[:12]}"
    workspace.storage.service.create_container(container)
    url = workspace.blob_url(container)
    credential = {"credentialType": "SAS", "sasUri": f"{url}?{workspace.storage.signature(container)}"}
    return {"blobReferenceForConsumption": {"blobUri": url, "credential": credential}}


@route("GET", f"WS/{_KINDS}/{{}}/versions/{{}}")
def get_version(workspace, request, kind, name, version):
    return found(found(workspace.assets[kind], name), version)


@route("GET", f"WS/{_KINDS}/{{}}/versions")
def list_versions(workspace, request, kind, name):
    if wanted := request.query.get("hash"):
        every = [each for versions in workspace.assets[kind].values() for each in versions.values()]
        return {"value": [each for each in every if wanted in each["properties"]["properties"].values()]}
    return paged(workspace, request, [*found(workspace.assets[kind], name).values()][::-1])


@route("GET", f"WS/{_KINDS}/{{}}")
def get_container(workspace, request, kind, name):
    latest = [*found(workspace.assets[kind], name)][-1]
    return workspace.resource(f"{kind}/{name}", {"latestVersion": latest, "dataType": "uri_file"})


@route("PUT", f"WS/{_KINDS}/{{}}")
def archive_container(workspace, request, kind, name):
    if request.body["properties"]["isArchived"]:
        workspace.archived.add(f"{kind}/{name}")
    return get_container(workspace, request, kind, name)


@route("GET", "/registrymanagement/v1.0/registries/azureml/discovery")
def discover_registry(workspace, request):
    return {
        "primaryRegionResourceProviderUri": f"{workspace.url}/",
        "subscriptionId": "s",
        "resourceGroup": "g",
    }


@route("GET", f"{_REGISTRY}/environments/{{}}/versions(?:/{{}})?")
def get_curated(workspace, request, name, version):
    versions = {
        each: workspace.resource(each, {"image": f"curated/{name}:{each}"})
        | {"id": f"azureml://registries/azureml/environments/{name}/versions/{each}"}
        for each in found(CURATED, name)
    }
    return found(versions, version) if version else paged(workspace, request, [*versions.values()][::-1])
