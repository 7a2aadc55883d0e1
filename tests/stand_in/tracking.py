"""Azure's MLflow endpoint, with its limits and without logged models."""

import re

from tests.stand_in.web import PAGE, Reply, UserError, found, route

LIMITS = {"metrics": 50, "params": 200, "tags": 50}
_STATUSES = {"Completed": "FINISHED", "Failed": "FAILED", "Canceled": "KILLED"}
_API = r"/mlflow/v\d.0WS/api/2.0/mlflow"


def _log(job, kind, entries):
    kept = getattr(job, kind)
    given = {entry["key"]: entry.get("value", "") for entry in entries}
    counted = [key for key in kept | given if not key.startswith("_aml_system")]
    if len(counted) > LIMITS[kind] or len(entries) > 250:
        raise UserError(400, "ResourceLimit", f"A run holds at most {LIMITS[kind]} {kind}.")
    if kind == "params" and any(kept.get(key, value) != value for key, value in given.items()):
        raise UserError(400, "BadArgument", "A parameter cannot be changed.")
    kept.update(given)
    job.reports += entries if kind == "metrics" else []


@route("GET", f"{_API}/metrics/get-history")
def get_history(workspace, request):
    reports = found(workspace.jobs, request.query["run_id"]).reports
    return {"metrics": [each for each in reports if each["key"] == request.query["metric_key"]]}


@route("GET", f"{_API}/experiments/get")
def get_experiment(workspace, request):
    name = request.query["experiment_id"]
    return {"experiment": {"experiment_id": name, "name": name, "lifecycle_stage": "active"}}


@route("POST", f"{_API}/experiments/search", writes=False)
def search_experiments(workspace, request):
    return {"experiments": []}


@route("GET", f"{_API}/runs/get")
def get_run(workspace, request):
    return {"run": _run(workspace, found(workspace.jobs, request.query["run_id"]))}


@route("POST", f"{_API}/runs/search", writes=False)
def search_runs(workspace, request):
    parent = re.fullmatch(r"tags.mlflow.parentRunId = '(.*)'", request.body["filter"])[1]
    runs = [
        _run(workspace, job) for job in workspace.jobs.values() if job.parent and job.parent.name == parent
    ]
    runs = [] if workspace.search_lags else runs
    start = int(request.body.get("page_token") or 0)
    return {
        "runs": runs[::-1][start : start + PAGE],
        "next_page_token": str(start + PAGE) if start + PAGE < len(runs) else "",
    }


def _run(workspace, job):
    experiment = job.body["experimentName"]
    root = workspace.tracking_uri.replace("v1.0", "v2.0")
    info = {
        **dict.fromkeys(("run_id", "run_uuid", "run_name"), job.name),
        "experiment_id": experiment,
        "status": _STATUSES.get(job.status, "RUNNING" if job.started else "SCHEDULED"),
        "lifecycle_stage": "active",
        "artifact_uri": f"{root}/experiments/{experiment}/runs/{job.name}/artifacts",
        # A run's start is when its job was queued.
        **{key: int(at * 1000) for key, at in (("start_time", job.created), ("end_time", job.ended)) if at},
    }
    data = {
        kind: [{"key": key, "value": value} for key, value in getattr(job, kind).items()] for kind in LIMITS
    }
    return {"info": info, "data": data}


@route("POST", f"{_API}/runs/set-tag")
def set_tag(workspace, request):
    _log(found(workspace.jobs, request.body["run_id"]), "tags", [request.body])


# Jobs make these calls, so they are not among the flow's writes.
@route("POST", f"{_API}/runs/log-(batch|metric|parameter|inputs|model)", writes=False)
def log(workspace, request, what):
    single = {"metric": {"metrics": [request.body]}, "parameter": {"params": [request.body]}}
    for kind in LIMITS:
        _log(
            found(workspace.jobs, request.body["run_id"]), kind, single.get(what, request.body).get(kind, [])
        )


@route("POST", f"{_API}/logged-models.*", writes=False)
def logged_models(workspace, request):
    return Reply(b"", 404)


@route("POST", "/history/v1.0WS/experiments/[^/]+/runs/{}/artifacts/batch/metadata", writes=False)
def create_artifacts(workspace, request, name):
    container, storage = workspace.container("workspaceartifactstore"), workspace.storage
    places = {
        each["path"]: f"{found(workspace.jobs, name).artifacts}/{each['path']}"
        for each in request.body["paths"]
    }
    if any(place in storage.names(container, place) for place in places.values()):
        raise UserError(409, "Conflict", "An artifact of that path exists.")
    urls = {
        path: f"{workspace.blob_url(container, place)}?{storage.signature(container)}"
        for path, place in places.items()
    }
    return {
        "artifactContentInformation": {path: {"path": path, "contentUri": url} for path, url in urls.items()}
    }
