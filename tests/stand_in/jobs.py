"""The job service and run history."""

import re

from tests.stand_in import schemas
from tests.stand_in.pipelines import Pipeline
from tests.stand_in.running import Job
from tests.stand_in.web import Reply, UserError, found, paged, route

_MUTABLE = ("description", "tags", "displayName", "properties", "isArchived")


@route("PUT", "WS/jobs/{}")
def put_job(workspace, request, name):
    body = request.body["properties"]
    if earlier := workspace.jobs.get(name):
        fixed = {key: value for key, value in body.items() if key not in _MUTABLE}
        if body.get("isArchived"):
            workspace.archived.add(f"jobs/{name}")
        elif workspace.refuses_second_put or any(earlier.body.get(key) != fixed[key] for key in fixed):
            raise UserError(400, "JobPropertyImmutable", f"The job {name} exists, and cannot be changed.")
        earlier.tags |= body["tags"]
        earlier.body["properties"] |= body["properties"]
        return earlier.resource()
    schemas.check(request, "workspaces_jobs", names_only=True)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,254}", name):
        raise UserError(400, "BadArgument", f"{name} is not a valid name for a job.")
    if len(body["tags"]) > 50 or any(len(key) > 100 for key in body["tags"]):
        raise UserError(400, "BadArgument", "A run has at most 50 tags, with keys of 100 characters.")
    if compute := body.get("computeId", "").rpartition("/")[2]:
        found(workspace.computes, compute)
    if asset := re.search(
        r"/workspaces/[^/]+/environments/([^/]+)/versions/(.+)",
        body.get("trial", body).get("environmentId", ""),
    ):
        found(found(workspace.assets["environments"], asset[1]), asset[2])
    for given in body.get("inputs", {}).values():
        if "uri" in given:
            workspace.locate(given["uri"])
    job = (Pipeline if body["jobType"] == "Pipeline" else Job)(workspace, name, body)
    reply = Reply(job.resource(), 201)
    job.start()
    return reply


@route("GET", "WS/jobs/{}")
def get_job(workspace, request, name):
    job = found(workspace.jobs, name)
    # Only run history knows a pipeline's step.
    return job.resource() | ({"properties": None} if job.parent and not job.drawn else {})


@route("GET", "WS/jobs")
def list_jobs(workspace, request):
    key = request.query.get("tag")
    roots = [job for job in workspace.jobs.values() if job.parent is None][::-1]
    tagged = [job for job in roots if not key or key in job.tags]
    return paged(workspace, request, [job.resource() for job in tagged])


@route("POST", "WS/jobs/{}/cancel")
def cancel_job(workspace, request, name):
    job = found(workspace.jobs, name)
    if job.ended:
        raise UserError(400, "BadArgument", f"The job {name} has ended.")
    job.cancelled, job.status = True, "CancelRequested"
    return Reply(None, 202)


@route("GET", "/history/v1.0WS/runs/{}/children")
def list_children(workspace, request, name):
    own = [job for job in workspace.jobs.values() if job.parent and job.parent.name == name]
    # A sweep also has a child that builds its image.
    more = [{"runId": f"{name}_setup"}] * (found(workspace.jobs, name).body["jobType"] == "Sweep")
    return paged(workspace, request, [*(job.history() for job in own), *more])


@route("GET", "/history/v1.0WS/runs/{}")
def get_history_run(workspace, request, name):
    return found(workspace.jobs, name).history()


@route("GET", "/history/v1.0WS/runs/{}/details")
def get_details(workspace, request, name):
    return found(workspace.jobs, name).history() | {"logFiles": {}}
