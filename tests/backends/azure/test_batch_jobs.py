"""The jobs of a batch endpoint: their names, their place in the list, and the budget."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from retrainer.backends.azure.endpoints.batch_names import BatchNames
from tests.endpoints import train
from tests.project import customers, eventually

pytestmark = [pytest.mark.azure, pytest.mark.usefixtures("prefect_server")]


@pytest.fixture
def score(cloud, azure, cli):
    customers(20, seed=3).to_csv(new := cloud.folder / "new.csv", index=False)
    train(cloud, 1, batch=True)
    return lambda *flags: cli("predict", "--batch", new, *flags, "--spec", cloud.spec_file)


def pipelines(azure):
    return [job for job in [*azure.jobs.values()] if job.body["jobType"] == "Pipeline"]


class Crash(BaseException):
    pass


def test_a_job_that_azure_names_itself_is_followed_listed_and_never_paid_for_twice(
    cloud, azure, cli, score, monkeypatch
):
    def crash(*_):
        raise Crash

    spec, azure.honours_batch_names = ("--spec", cloud.spec_file), False
    with monkeypatch.context() as patch, pytest.raises(Crash):  # noqa: PT012
        patch.setattr(BatchNames, "settle", crash)
        score()
    assert [(score()[0], len(pipelines(azure))) for _ in range(2)] == [(0, 1)] * 2
    (job,) = [each for each in json.loads(cli("job", "list", "--json", *spec)[1]) if each["step"] == "batch"]
    assert (job["name"], job["status"], job["pipeline"]) == (pipelines(azure)[0].name, "completed", "churn")
    assert job["started"] < job["ended"]
    assert cli("job", "logs", job["name"], *spec)[0] == 0

    # The SDK sends a request again when its reply is lost, and this service takes both.
    azure.inject("lose_reply", "invoke")
    assert score("--force")[0] == 0
    eventually(lambda: [job.status for job in pipelines(azure)] == ["Completed", "Completed", "Canceled"])
    assert (score()[0], len(pipelines(azure))) == (0, 3)


def test_the_budget_limits_a_jobs_time_on_nodes_and_not_its_queue(cloud, azure, cli, score):
    spec = ("--spec", cloud.spec_file)
    cloud.change_spec(budget={"max_node_hours": 0.01})
    code, _, errors = score()
    assert (code, "less than 60 s" in errors, pipelines(azure)) == (2, True, [])
    cloud.change_spec(budget={"max_node_hours": 0.5})
    assert json.loads(cli("plan", "--json", *spec)[1])["max_batch_node_hours"] == 0.5

    def steps():
        return [job for job in [*azure.jobs.values()] if job.parent in pipelines(azure)]

    def pass_time():
        """An hour in the queue, which the run sits out, and then as long on a node."""
        (step,), looks = eventually(steps), len(azure.requests)
        step.parent.created = step.parent.started = step.created = step.created - 3600
        eventually(lambda: [kind for kind, *_ in azure.requests[looks:]].count("list_children") > 2)
        was_cancelled, step.started = step.parent.cancelled, step.created
        return was_cancelled

    azure.no_nodes = True
    with ThreadPoolExecutor(1) as pool:
        cancelled_in_the_queue = pool.submit(pass_time)
        code, _, errors = score()
    assert (code, "after 1800 s" in errors, "Raise budget.max_node_hours" in errors) == (1, True, True), (
        errors
    )
    assert not cancelled_in_the_queue.result()
    # So that a larger budget needs no new deployment.
    assert steps()[0].body["limits"]["timeout"] != "PT30M"
    eventually(lambda: pipelines(azure)[0].status == "Canceled")
