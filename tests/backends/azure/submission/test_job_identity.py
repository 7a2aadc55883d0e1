"""Jobs on storage that takes no keys."""

import json

import pytest

from retrainer.core.errors import JobError
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.records import Run
from tests.records import request
from tests.stand_in.profiles import no_storage_keys

pytestmark = pytest.mark.azure

OWN = "compute={name: cpu, identity: {type: system_assigned}}"


def submit(cloud, *overrides):
    return submit_or_attach(cloud.workspace.jobs, request(cloud, *overrides), Run("test"))


def identity_of(job):
    return job.body.get("identity", {}).get("identityType")


@pytest.mark.parametrize(
    ("keyless", "assigned", "overrides", "sent"),
    [
        (False, None, [], None),
        (True, None, [], "UserIdentity"),
        (True, None, ["compute.name=cpu"], "UserIdentity"),
        (True, None, [OWN], None),
        (True, None, [OWN, "train.identity.type=user_identity"], "UserIdentity"),
        (True, "an-identity", [], "Managed"),
    ],
)
def test_a_job_gets_an_identity_only_where_it_needs_one(cloud, azure, keyless, assigned, overrides, sent):
    cloud.write_script()
    azure.assigned_identity = assigned
    if keyless:
        no_storage_keys(azure)
    job = wait_for_job(cloud.workspace.jobs, submit(cloud, *overrides)).job
    assert (job.has_model, identity_of(azure.jobs[job.name])) == (True, sent)


@pytest.mark.parametrize("path", ["azureml://datastores/lake/paths/a.csv", "azureml:lake-data:1"])
def test_one_keyless_input_is_enough_in_a_job_file_too(cloud, azure, cli, path):
    azure.keyless = {"lake"}
    azure.storage.put(azure.container("lake"), "a.csv", b"rows")
    stored = {"dataType": "uri_file", "dataUri": "azureml://datastores/lake/paths/a.csv"}
    azure.assets["data"]["lake-data"] = {"1": azure.resource("data/lake-data/versions/1", stored)}
    job = {
        "command": "cat ${{inputs.rows}}",
        "environment": {"image": "python"},
        "inputs": {"rows": {"type": "uri_file", "path": path}},
    }
    (file := cloud.folder / "job.yml").write_text(json.dumps(job))
    code, _, errors = cli("job", "submit", "-f", file, "--spec", cloud.spec_file)
    assert (code, [identity_of(each) for each in azure.jobs.values()]) == (0, ["UserIdentity"]), errors


def test_a_job_with_no_identity_says_so_with_a_remedy_and_is_not_held_against_the_script(cloud, azure):
    cloud.write_script()
    no_storage_keys(azure)
    for _ in range(4):
        with pytest.raises(JobError, match="NoIdentityOnCompute") as failure:
            wait_for_job(cloud.workspace.jobs, submit(cloud, "train.identity.type=managed"))
    assert ("has no identity" in failure.value.cause, "user_identity" in failure.value.remedy) == (True, True)
