"""Every kind of write that the flow makes meets each fault, and there is still one of everything."""

import pytest
from prefect import Task

from retrainer import tasks
from retrainer.core.base.events import listening
from retrainer.core.errors import RetrainerError, TransientError
from retrainer.core.records.jobs import JobStarted
from retrainer.flows import retrain
from tests.project import grid, task_runs
from tests.stand_in.web import RefusalError

pytestmark = [pytest.mark.azure, pytest.mark.usefixtures("prefect_server")]

FAULTS = [429, 503, "drop", "lose_reply"]
PARTS = ("train.csv", "holdout.csv", "labels.json", "marks.bin", "schema.json", "summary.json")
WRITES = {
    *("PUT data data.csv", *(f"PUT datasets {name}" for name in PARTS), "put_data data", "put_data train"),
    *("PUT contexts Dockerfile", "put_environment", "put_compute", "switch_instance"),
    *("PUT records", "PUT records lineage", "start_code_upload", "PUT code", "PUT code metadata", "put_code"),
    *("put_job train", "put_job sweep", "put_job score", "set_tag", "put_model", "PUT artifacts"),
}
STEPS = [getattr(tasks, name) for name in tasks.__all__ if isinstance(getattr(tasks, name), Task)]


@pytest.fixture(autouse=True)
def tasks_retry_at_once(no_waiting, monkeypatch):
    for step in STEPS:
        monkeypatch.setattr(step, "retry_delay_seconds", [0.001] * step.retries)


def every_write(cloud, azure, run):
    """A run that turns its challenger down, then one that registers it."""
    (cloud.folder / "docker").mkdir()
    (cloud.folder / "docker/Dockerfile").write_text("FROM base\n")
    azure.instances_begin_stopped = True
    cloud.write_script(
        "log('fit', -abs(threshold)); save(output, threshold)",
        threshold=1,
        sweep=grid(0, 2),
        environment={"build": {"path": "docker"}},
        compute={"name": "my-box", "type": "computeinstance"},
    )
    assert run("promote.when=never").outcome in ("kept", "unchanged")
    assert run().model.version == 1
    assert set(azure.writes()) == WRITES
    # Trials begin side by side, in either order.
    started = sorted(name.split("-")[1] + name[-2:] for name in azure.jobs)
    assert started == ["score-1", "score-1", "sweep-1", "sweep_0", "sweep_1", "train-1"]
    for kind, names in {"data": 2, "environments": 1, "models": 1, "codes": 2}.items():
        assert [len(versions) for versions in azure.assets[kind].values()] == [1] * names, kind
    assert list(azure.computes) == ["my-box"]


@pytest.mark.parametrize(
    "fault", [pytest.param(f, marks=[pytest.mark.soak] * (f != "lose_reply")) for f in FAULTS]
)
def test_one_run_outlasts_a_fault_on_every_write(cloud, azure, fault):
    azure.inject(fault)
    every_write(cloud, azure, cloud.run)
    assert azure.faulted() == WRITES


@pytest.mark.soak
@pytest.mark.parametrize("fault", FAULTS)
def test_reruns_outlast_an_outage_on_every_write(cloud, azure, fault):
    def until_done(*overrides):
        for _ in range(40):
            try:
                return cloud.run(*overrides)
            except TransientError:
                continue
        raise AssertionError("no run got through")

    # More than the SDK's own tries.
    azure.inject(fault, times=12)
    every_write(cloud, azure, until_done)
    assert azure.faulted() == WRITES


@pytest.mark.parametrize("fault", FAULTS)
def test_preparing_in_azure_outlasts_a_fault_on_every_write(cloud, azure, fault):
    azure.storage.put(azure.container("lake"), "a.csv", cloud.data_file.read_bytes())
    azure.inject(fault)
    connection = tasks.connect(spec := cloud.spec("data.path=azureml://datastores/lake/paths/a.csv"))
    assert tasks.register_data(connection, spec).rows == 300
    assert {"put_job prepare", "put_data train"} <= azure.faulted() == set(azure.writes())
    assert (len(azure.jobs), [len(each) for each in azure.versions("data").values()]) == (1, [1])


def test_status_calls_that_fail_do_not_fail_the_job(cloud, azure):
    cloud.write_script("time.sleep(1); save(output, 0)")

    def break_polls(event):
        if isinstance(event, JobStarted) and event.job.step == "train":
            azure.inject(503, "get_job", times=30)

    with listening(break_polls):
        state = retrain(cloud.spec_file, return_state=True)
    assert state.result().outcome == "promoted"
    assert task_runs(state)["submit-training"].run_count == 1


@pytest.mark.parametrize(
    ("kind", "refusal", "tries", "code", "remedy"),
    [
        ("get_workspace", RefusalError(401, "InvalidAuthenticationToken"), 2, 1, "az login"),
        ("get_workspace", RefusalError(403, "AuthorizationFailed"), 1, 1, "AzureML Data Scientist"),
        ("PUT data data.csv", RefusalError(403, "AuthorizationPermissionMismatch"), 1, 1, "Blob Data"),
        ("PUT code", RefusalError(403, "AuthorizationPermissionMismatch"), 1, 1, "Blob Data"),
        ("put_compute", RefusalError(403, "AuthorizationFailed"), 1, 1, "Compute Operator"),
        ("put_compute", RefusalError(400, "ClusterMinNodesExceedCoreQuota"), 1, 1, "more quota"),
        ("put_job train", RefusalError(400, "UserError", "Not enough quota available."), 1, 1, "more quota"),
        (
            "put_job train",
            RefusalError(400, "ValidationError", "A field is wrong."),
            1,
            2,
            "Correct the spec",
        ),
    ],
)
def test_what_a_retry_cannot_cure_fails_at_once_with_a_remedy(
    cloud, azure, kind, refusal, tries, code, remedy
):
    cloud.write_script(compute={"name": "cpu"})
    azure.inject(refusal, kind, times=100)
    with pytest.raises(RetrainerError) as failure:
        cloud.run()
    assert (failure.value.exit_code, remedy in failure.value.remedy) == (code, True), failure.value
    assert [each for each, *_ in azure.requests].count(kind) == tries
    assert not azure.jobs
