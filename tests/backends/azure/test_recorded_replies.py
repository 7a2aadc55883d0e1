"""Replies of the real service go through the real SDK into our code."""

import json
import re

import pytest

from retrainer.backends.azure.client.blobs import Blobs
from retrainer.backends.azure.client.errors import NotFoundError
from retrainer.backends.azure.endpoints.batch_jobs import Invocations
from retrainer.backends.azure.status.job_status import JobStatusReader, listed_state
from retrainer.backends.azure.submission.job_identity import has_identity, keyless_datastores
from tests.stand_in.recordings import replay

pytestmark = pytest.mark.azure


@pytest.fixture
def play(azure, recorded):
    """Replays a recording, or the exchanges of it that have these numbers."""

    def start(name, *numbers, storage=True):
        every = recorded(name)
        replay(azure, chosen := [every[number] for number in numbers] or every, storage=storage)
        return chosen

    return start


def name_of(exchanges, kind):
    return next(match[1] for each in exchanges if (match := re.search(f"/{kind}/([^/?]+)", each["url"])))


def fetch(cloud, name):
    return cloud.workspace.session.call("read the job", lambda client: client.jobs.get(name))


def replayed(azure):
    return [request.method for kind, request, _ in azure.requests if kind == "recorded"]


@pytest.mark.parametrize(
    ("recording", "statuses"),
    [
        ("ray-command-job", ["queued", "running", "completed"]),
        ("command-job-serverless", ["queued"]),
        ("sweep-job-await-completion", ["running"]),
        ("pipeline-job-child-run-download", ["completed"]),
        ("import-job-download", ["failed"]),
    ],
)
def test_a_job_has_a_status_and_a_creation_time_but_no_start_or_end(cloud, play, recording, statuses):
    name = name_of(play(recording), "jobs")
    states = [listed_state(fetch(cloud, name)) for _ in statuses]
    assert [state.status for state in states] == statuses
    assert {(state.created.year > 2021, state.started, state.ended) for state in states} == {
        (True, None, None)
    }
    # Somebody else's job is none of ours.
    assert cloud.workspace.jobs.get(name) is None


def test_a_job_or_a_datastore_that_is_absent_is_not_found(cloud, play):
    job, store = (
        name_of(play("command-job-local", 0), "jobs"),
        name_of(play("blob-store-credential-less", 4), "datastores"),
    )
    assert cloud.workspace.jobs.get(job) is None
    with pytest.raises(NotFoundError, match="Could not find datastore"):
        Blobs(cloud.workspace.session).uses_login(store)


def test_a_pipelines_steps_have_guids_and_their_times_are_in_run_history(cloud, play):
    name = name_of(play("pipeline-job-child-run-download", storage=False), "jobs")
    reader = JobStatusReader(cloud.workspace.session)
    steps = [step.name for step in reader.steps(name)]
    assert steps == ["19980798-4834-4405-9761-1988e4c5988e", "f35cd4f4-3c42-4110-8710-cd69bead38dd"]
    entry = reader.history.of(steps[1], finished=True)
    assert [f"{each:%F %T %z}" for each in (entry.started, entry.ended)] == ["2023-01-05 10:41:14 +0000"] * 2
    assert cloud.workspace.jobs.logs(name) == ("", 0)


def test_a_failed_job_has_the_reason_that_run_history_gives(cloud, azure, play):
    exchanges = play("import-job-download")
    name, run = name_of(exchanges, "jobs"), exchanges[4]["reply"]["runMetadata"]
    # The recording has this record inside a larger reply.
    url = exchanges[4]["url"].replace("rundata", f"runs/{name}")
    replay(azure, [{"method": "GET", "url": url, "status": 200, "headers": {}, "reply": run}])
    entry = JobStatusReader(cloud.workspace.session).history.of(name, finished=True)
    assert entry.failure.message == "Connection my_username_password can't be found in this workspace"
    assert (entry.failure.kind, entry.ended.year) == ("error", 2022)


def test_a_cluster_is_created_through_its_long_operation(cloud, azure, play, recorded):
    exchanges = recorded("aml-compute-create-and-delete")
    absent = recorded("command-job-local")[0] | {"url": exchanges[3]["url"]}
    replay(azure, [absent, *exchanges[:4]])
    spec = cloud.spec(f"compute={{name: {name_of(exchanges, 'computes')}, size: Standard_DS2_v2}}")
    assert cloud.workspace.resources.ensure_compute(spec).reused is False
    assert replayed(azure)[:4] == ["GET", "PUT", "GET", "GET"]
    found = cloud.workspace.resources.preview_compute(spec)
    assert (found.type, found.size, found.max_jobs, found.spot) == ("amlcompute", "STANDARD_DS2_V2", 2, False)
    assert not has_identity(cloud.workspace.session, found.name)


def test_an_instance_is_stopped_and_started_through_its_long_operations(cloud, azure, play):
    name = name_of(
        play("compute-instance-stop-start-restart", 7, 8, 9, 10, 11, 11, 12, 13, 14, 7), "computes"
    )
    cloud.workspace.resources.stop(name)
    cloud.workspace.resources.start(name)
    assert replayed(azure) == ["GET", "POST", "GET", "GET", "GET"] * 2
    assert has_identity(cloud.workspace.session, name)


def test_a_datastore_with_no_credential_is_told_from_one_with_a_key(cloud, play):
    play("command-job-serverless", 0)
    store, session = name_of(play("blob-store-credential-less", 1), "datastores"), cloud.workspace.session
    assert keyless_datastores(session, [f"azureml://datastores/{store}/paths/a.csv"]) == [store]
    assert Blobs(session).uses_login(store)


@pytest.mark.parametrize(
    ("recording", "versions"), [("model-archive-restore-version", [1, 2]), ("model-crud-file", [3])]
)
def test_a_models_versions_are_read(cloud, play, recording, versions):
    found = cloud.workspace.models.versions(name := name_of(play(recording), "models"))
    assert [(each.uri, each.lineage) for each in found] == [(f"azureml:{name}:{n}", None) for n in versions]


def test_an_online_endpoint_has_its_address_once_its_long_operation_ends(cloud, azure, play, recorded):
    exchanges = recorded("online-deployment-skip-script-validation")
    absent = recorded("command-job-local")[0] | {"url": exchanges[4]["url"]}
    # No list was recorded, so this one holds the recorded deployment.
    listed = exchanges[11] | {
        "url": exchanges[11]["url"].rpartition("/")[0],
        "reply": {"value": [exchanges[11]["reply"]]},
    }
    replay(azure, [absent, absent, *exchanges[1:5], listed])
    name = name_of(exchanges, "onlineEndpoints")
    endpoint = cloud.workspace.online.ensure(cloud.spec(f"deploy.online.name={name}"), name)
    assert (replayed(azure).count("PUT"), endpoint.url) == (
        1,
        exchanges[4]["reply"]["properties"]["scoringUri"],
    )
    assert [(each.state, each.version, each.traffic) for each in endpoint.deployments] == [("ready", None, 0)]


@pytest.mark.parametrize("recording", ["batch-component", "batch-invoke-outputs"])
def test_a_batch_job_goes_by_the_name_in_the_reply(cloud, azure, recorded, recording):
    exchanges = recorded(recording)
    invocation = next(each for each in exchanges if each["url"].endswith("/jobs"))
    # The endpoint's own address is never called: the stand-in answers in its place.
    here = f"https://management.azure.com/{azure.name}/jobs"
    replay(azure, json.loads(json.dumps(exchanges).replace(invocation["url"], here)), storage=False)
    name = name_of(exchanges, "batchEndpoints")
    (deployment,) = cloud.workspace.batch.get(name).deployments
    assert deployment.state == "ready"
    spec, folder = cloud.spec(f"deploy.batch.name={name}"), "azureml://datastores/lake/paths/rows/"
    job = Invocations(cloud.workspace.session)._invoke(spec, deployment.name, "churn-batch-0-1", folder)
    assert job == invocation["reply"]["name"]
