"""The stand-in may say less than the service did in the recordings, but never more, and never otherwise."""

import re
from collections import defaultdict

import pytest

from retrainer.flows import score_batch
from tests.project import grid

pytestmark = [pytest.mark.azure, pytest.mark.usefixtures("prefect_server")]

_NAMED = "jobs|runs|computes|datastores|models|versions|environments|codes|components|deployments"
_NAMES = re.compile(rf"/({_NAMED}|\w+Endpoints|\w+OperationsStatus|workspaces|locations)/[^/]+")
# Their keys are the user's own, or Azure's private ones.
_FREE = re.compile(r"\.(tags|properties\.properties|flavors)$")
# The recordings are older than these fields. The SDK's models have them.
_NEWER = {"POST datastores/listSecrets": {".sasToken"}, "models/versions": {".properties.jobName"}}


def route_of(method, url):
    """Such as "computes". A resource has one shape, whether it is read or written."""
    path = url.partition("?")[0]
    if re.search(r"(inference\.ml\.azure\.com|/batch/[^/]+)/jobs$", path):
        return "POST invoke"
    path = re.split("/workspaces/|/locations/", _NAMES.sub(r"/\1/", path) + "/")[-1]
    return f"{'POST ' * (method == 'POST')}{re.sub('/+', '/', path).strip('/') or 'workspace'}"


def shape_of(value, path=""):
    """Each field's path with its type. A null says nothing, and a listing's items are as if read singly."""
    path = re.sub(r"^\.value\[\]|(?<=\.outputs\.)\w+$", "", path)
    if isinstance(value, dict) and not _FREE.search(path):
        return {field for key, inner in value.items() for field in shape_of(inner, f"{path}.{key}")}
    if isinstance(value, list):
        return {field for inner in value for field in shape_of(inner, f"{path}[]")}
    return set() if value is None else {(path, "float" if type(value) is int else type(value).__name__)}


@pytest.fixture
def service(recorded, shared_data):
    """By route: the recorded exchanges."""
    found = defaultdict(list)
    for file in shared_data.with_name("azure-replies").glob("*.json"):
        for each in recorded(file.stem):
            found[route_of(each["method"], each["url"])].append(each)
    # An endpoint answers with the job that it has started.
    found["jobs"] += found["POST invoke"]
    return found


@pytest.mark.slow
def test_its_replies_have_the_fields_errors_and_operations_of_the_recordings(cloud, azure, service):
    cloud.write_script(
        "log('fit', 1); save(output, 0)",
        sweep=grid(1),
        compute={"name": "cpu"},
        deploy={"online": True, "batch": True},
    )
    cloud.run()
    score_batch(cloud.spec_file, cloud.data_file, cloud.folder / "out.csv")

    ours = defaultdict(list)
    for request, reply in azure.replies:
        ours[route_of(request.method, request.path)].append((request, reply))
    compared = ours.keys() & service.keys()
    assert compared >= {
        *("workspace", "jobs", "runs", "runs/children", "computes", "datastores", "models/versions"),
        *("onlineEndpoints", "onlineEndpoints/deployments", "batchEndpoints", "batchEndpoints/deployments"),
        *("computeOperationsStatus", "mfeOperationsStatus", "POST invoke", "POST datastores/listSecrets"),
    }
    # A job's reply repeats what was sent, whichever request sent it.
    sent = {path for request, _ in azure.replies for path, _ in shape_of(request.body)}
    errors = [each for every in service.values() for each in every if each["status"] >= 400]
    problems = set()
    for route in compared:
        for request, reply in ours[route]:
            alike = errors if reply.status >= 400 else service[route]
            known = {field for each in alike for field in shape_of(each["reply"])}
            for path, kind in shape_of(reply.body) - known:
                if path not in sent | _NEWER.get(route, set()):
                    problems.add(f"{route}: {path} as {kind}")
            same = [each for each in alike if each["method"] == request.method]
            if reply.status >= 400:
                assert reply.body["error"]["code"] == errors[0]["reply"]["error"]["code"], route
            elif same and "Azure-AsyncOperation" in reply.headers:
                polled = {route_of("GET", each["headers"].get("Azure-AsyncOperation", "")) for each in same}
                assert route_of("GET", reply.headers["Azure-AsyncOperation"]) in polled, route
    assert not problems, "\n".join(sorted(problems))

    for kind in ("onlineEndpoints", "batchEndpoints"):
        first = next(reply.body for request, reply in ours[kind] if request.method == "PUT")
        theirs = next(each["reply"] for each in service[kind] if each["method"] == "PUT")
        assert [each["properties"].get("scoringUri") for each in (first, theirs)] == [None, None]
    jobs = [reply.body for _, reply in ours["jobs"]] + [each["reply"] for each in service["jobs"]]
    assert "StartTimeUtc" not in str(jobs)
