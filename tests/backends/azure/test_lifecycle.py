import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import mlflow
import numpy as np
import pandas as pd
import pytest
from prefect import get_client

from retrainer.core.base.events import Note, listening
from retrainer.core.errors import JobError, RetrainerError, UsageError
from retrainer.tasks import AzureWorkspace
from tests.project import eventually, grid
from tests.stand_in.web import RefusalError

pytestmark = [pytest.mark.azure, pytest.mark.usefixtures("prefect_server")]

CLUSTER = {"name": "cpu-cluster", "type": "amlcompute", "size": "Standard_DS3_v2", "max_instances": 4}


def run_with_notes(project, *overrides):
    events = []
    with listening(events.append):
        result = project.run(*overrides)
    return result, [event.text for event in events if isinstance(event, Note)]


def held(project):
    """A script that runs until the returned file exists."""
    project.write_script(f"print('ready'); wait_for({str(project.folder / 'go')!r}); save(output, 0)")
    return project.folder / "go"


@pytest.mark.parametrize(
    "compute", [pytest.param(CLUSTER, id="cluster"), pytest.param("serverless", marks=pytest.mark.soak)]
)
@pytest.mark.slow
def test_telco_with_a_sweep_and_no_logged_models(cloud, azure, shared_data, cli, compute):
    file = shared_data / "Telco-Customer-Churn.csv"
    space = {
        "learning_rate": {"type": "uniform", "min_value": 0.03, "max_value": 0.2},
        "max_depth": {"type": "quniform", "min_value": 2, "max_value": 4, "q": 1},
    }
    sweep = {"search_space": space, "limits": {"max_total_trials": 2}}
    cloud.write_spec(
        data={"path": str(file), "target": "Churn"}, compute=compute, sweep=sweep, tags={"cost": "ml"}
    )
    result = cloud.run()
    assert (result.outcome, result.metric, result.model.uri) == ("promoted", "roc_auc", "azureml:churn:1")
    assert result.challenger >= 0.81
    assert [(t.status, type(t.inputs["max_depth"])) for t in result.trials] == [("completed", int)] * 2
    for job in result.jobs:
        body = azure.jobs[job.name].body
        assert (body["experimentName"], body["tags"]["cost"], job.name in job.url) == ("churn", "ml", True)
        assert body["limits"]["timeout"]
        assert azure.jobs[job.name].compute == ("" if compute == "serverless" else "cpu-cluster")
    assert len(azure.jobs[result.jobs[1].name].body["limits"].keys() - {"jobLimitsType"}) == 4
    assert azure.assets["models"]["churn"]["1"]["properties"]["jobName"] == result.source
    assert azure.writes().count("start_code_upload") == 1
    assert sum(job.parent is None for job in azure.jobs.values()) == 3
    puts = [request for kind, request, _ in azure.requests if kind.startswith("PUT ") and request.body]
    assert len({(each.path, each.body) for each in puts}) == len(puts) > 50

    rows = pd.read_csv(file)
    assert (mlflow.pyfunc.load_model(result.model.path).predict(rows) == rows["Churn"]).mean() > 0.78
    azure.requests.clear()
    assert cloud.run().outcome == "unchanged"
    assert azure.writes() == []
    if compute == "serverless":
        code, output, _ = cli("predict", file, "--spec", cloud.spec_file)
        assert (code, output.splitlines()[0], len(output.splitlines())) == (
            0,
            "prediction,probability_No,probability_Yes",
            7044,
        )


def test_the_plugin_uploads_an_artifact_where_logging_a_model_gets_404(cloud, azure):
    cloud.write_script(
        """
        import mlflow
        pathlib.Path("notes.txt").write_text("from the job")
        mlflow.log_artifact("notes.txt", "extra")
        save("logged", 0)
        mlflow.log_artifacts("logged", "model")
        try:
            mlflow.MlflowClient().create_logged_model(os.environ["MLFLOW_EXPERIMENT_ID"])
        except mlflow.MlflowException as error:
            print("refused:", error)
        print("plugin:", type(mlflow.MlflowClient()._tracking_client.store).__name__)
        """
    )
    result = cloud.run()
    assert (result.outcome, result.challenger > 0.8) == ("promoted", True)
    log = cloud.workspace.jobs.logs(result.source)[0]
    assert ("logged-models" in log, "404" in log, "plugin: AzureMLRestStore" in log) == (True, True, True)
    path = f"ExperimentRun/dcid.{result.source}/extra/notes.txt"
    assert azure.storage.get(azure.container("workspaceartifactstore"), path) == b"from the job"


@pytest.mark.soak
def test_83_columns_and_60_classes_keep_to_the_limits_on_a_run(cloud, azure):
    random = np.random.default_rng(0)
    classes = np.arange(900) % 60
    frame = pd.DataFrame(random.normal(size=(900, 83)).round(2) + classes[:, None])
    cloud.write_data(
        frame.add_prefix("a rather long column name ").assign(churn=[f"class {n}" for n in classes])
    )
    tags = {f"tag{n}": "x" * 250 for n in range(30)}
    cloud.write_spec(train={"inputs": {"model": "extra_trees", "n_estimators": 5}}, tags=tags)
    assert cloud.run().outcome == "promoted"
    assert len(cloud.versions()[0].lineage.data.labels) == 60
    with pytest.raises(UsageError, match="room for 30 tags"):
        cloud.spec("tags.one=more")


def test_a_code_upload_that_meets_409_runs_once(cloud, azure):
    cloud.write_script()
    azure.inject(RefusalError(409, "BlobAlreadyExists"), "PUT code")
    assert cloud.run().outcome == "promoted"
    assert azure.faulted() == {"PUT code"}
    assert [job.step for job in cloud.jobs()] == ["train", "score"]


@pytest.mark.slow
def test_ctrl_c_cancels_the_job_and_registers_nothing(cloud, azure):
    held(cloud)
    azure.inject("drop", "cancel_job")
    run = cloud.start("run")
    next(line for line in run.stderr if "| ready" in line)
    run.send_signal(signal.SIGINT)
    errors = run.communicate()[1]
    assert (run.returncode, "Traceback" in errors) == (130, False)
    assert [job.status for job in azure.jobs.values()] == ["Canceled"]
    assert cloud.versions() == []


def test_a_job_that_stays_queued_is_cancelled_at_the_deadline(cloud, azure):
    cloud.write_script(compute=CLUSTER)
    azure.no_nodes = True
    for _ in range(4):
        with pytest.raises(
            JobError, match=r"(?is)0.1 s in the queue for cpu-cluster \(Standard_DS3_v2\).*quota"
        ):
            cloud.run("train.limits.queue_timeout=0.1")
    assert [job.status for job in azure.jobs.values()] == ["Canceled"] * 4


def test_a_token_is_renewed_between_polls_and_failing_that_a_rerun_attaches(cloud, azure):
    go = held(cloud)

    def expire_tokens():
        eventually(lambda: any(job.processes for job in [*azure.jobs.values()]))
        azure.tokens_from, before = time.time(), len(azure.requests)
        # One poll is refused, and then the log is read again, which follows only a poll that was answered.
        eventually(lambda: [kind for kind, *_ in azure.requests[before:]].count("GET log") > 6)
        azure.tokens_from = float("inf")

    with ThreadPoolExecutor(1) as pool:
        expiring = pool.submit(expire_tokens)
        with pytest.raises(RetrainerError, match=r"(?s)login to Azure failed.*expired.*az login.*attaches"):
            cloud.run()
        expiring.result()
    azure.tokens_from = 0
    go.touch()
    result = cloud.run()
    assert (result.outcome, result.jobs[0].reused, len(cloud.jobs("train"))) == ("promoted", True, 1)


def test_a_log_that_cannot_be_read_is_a_warning(cloud, azure):
    cloud.write_script("print('hello'); save(output, 0)")
    azure.inject(RefusalError(403, "AuthorizationFailure"), "GET log", times=1000)
    result, notes = run_with_notes(cloud)
    assert result.outcome == "promoted"
    assert [note.split(" cannot be read")[0] for note in notes] == [
        f"The log of {job.name}" for job in result.jobs
    ]


@pytest.mark.slow
def test_a_preempted_job_is_started_again_on_what_is_left_of_its_budget(cloud, azure):
    cloud.write_script(
        compute={"type": "serverless", "tier": "Spot", "size": "Standard_DS3_v2"},
        # An hour for each job that a run may start: the check, training, the refit and three of scoring.
        budget={"max_node_hours": 6},
    )
    error = {"code": "UserError", "message": "The node was lost.", "innerError": {"code": "PreemptionError"}}
    azure.doomed.append((error, "user_logs/std_log.txt", "epoch 1\n"))
    assert cloud.run().outcome == "promoted"
    first, second, _ = (job.body for job in azure.jobs.values())
    assert (first["limits"]["timeout"], second["limits"]["timeout"][:5]) == ("PT1H", "PT59M")
    assert (first["queueSettings"]["jobTier"], first["resources"]["instanceType"]) == (
        "Spot",
        "Standard_DS3_v2",
    )


def test_a_failed_image_build_shows_its_own_log_and_is_not_retried(cloud, azure):
    error = {
        "code": "UserError",
        "message": "Image build failed. Please check log file 20_image_build_log.txt.",
    }
    azure.doomed.append((error, "azureml-logs/20_image_build_log.txt", "No matching distribution for nope\n"))
    with pytest.raises(JobError, match="failed: Image build failed") as failure:
        cloud.run()
    assert (failure.value.log, len(azure.jobs)) == ("No matching distribution for nope", 1)


@pytest.mark.soak
def test_a_stopped_instance_is_started_only_for_a_job_and_a_live_test_cleans_up(cloud, azure, cli):
    cloud.write_script(compute={"name": "my-box", "type": "computeinstance"})
    where = ("--spec", cloud.spec_file)
    assert cli("compute", "ensure", *where)[0] == 0
    assert cli("compute", "stop", *where)[1] == "my-box is stopped.\n"
    result, notes = run_with_notes(cloud)
    assert (result.outcome, notes) == ("promoted", ["Starting the compute instance my-box."])
    cli("compute", "stop", "my-box", *where)
    azure.requests.clear()
    assert (cloud.run().outcome, azure.writes()) == ("unchanged", [])

    cloud.workspace.diagnostics.clean_up(cloud.name)
    assets = {f"{kind}/{name}" for kind in ("data", "environments", "models") for name in azure.assets[kind]}
    assert azure.archived == assets | {f"jobs/{name}" for name in azure.jobs}
    assert not any(
        azure.storage.names(azure.container(store))
        for store in ("workspaceblobstore", "workspaceartifactstore")
    )


def test_a_block_gives_the_workspace_and_its_secret_is_recorded_nowhere(cloud, azure, monkeypatch):
    secret = "s3cret-of-the-principal"
    AzureWorkspace(**azure.coordinates, tenant_id="t", client_id="c", client_secret=secret).save(azure.name)
    cloud.write_script(azure={"block": azure.name})
    with monkeypatch.context() as patch:
        patch.setenv("AZUREML_WORKSPACE_NAME", "another")
        assert cloud.run().outcome == "promoted"
        azure.inject(
            RefusalError(400, "UserError", f"Bad {secret} at https://x/y?sig=SiGnAtUrE&se=1"), "put_job train"
        )
        with pytest.raises(RetrainerError, match=r"Bad \*\*\* at https://x/y\?sig=\*\*\*") as failure:
            cloud.run("train.inputs.threshold=1")
        with pytest.raises(UsageError, match="no Retrainer Azure Workspace block called 'absent'"):
            cloud.run("azure.block=absent")
    with get_client(sync_client=True) as client:
        logs = eventually(lambda: (found := str(_all_logs(client))) and "Bad ***" in found and found)
        recorded = [logs, str(client.read_flow_runs()), str(client.read_task_runs()), str(failure.value)]
    container = azure.container("workspaceblobstore")
    recorded += [str(azure.storage.get(container, name)) for name in azure.storage.names(container)]
    recorded += [str(request.body) for _, request, _ in azure.requests]
    recorded += [str(path.read_bytes()) for path in cloud.home.rglob("*") if path.is_file()]
    assert not any(secret in text or "SiGnAtUrE" in text for text in recorded)


def _all_logs(client):
    logs = []
    while page := client.read_logs(offset=len(logs)):
        logs += page
    return logs


@pytest.mark.soak
def test_a_killed_flow_leaves_a_sweep_that_a_broken_spec_can_cancel(cloud, azure, cli):
    cloud.write_script("log('fit', 1); save(output, 0); time.sleep(600 * is_trial)", sweep=grid(1, 2, 3))
    run = cloud.start("run")
    eventually(lambda: sum(bool(job.parent and job.processes) for job in [*azure.jobs.values()]) == 2)
    run.kill()
    where = f"azure: {json.dumps(azure.coordinates)}\nworkspace: azure\n"
    cloud.spec_file.write_text(f"name: a: broken: spec\n{where}")
    _, sweep = json.loads(cli("job", "list", "--json", "--spec", cloud.spec_file)[1])
    assert (sweep["step"], sweep["status"]) == ("sweep", "running")
    assert (
        cli("job", "cancel", sweep["name"], "--spec", cloud.spec_file)[1]
        == f"Job {sweep['name']} is cancelled.\n"
    )
    assert [job.status for job in azure.jobs.values()] == ["Completed", *["Canceled"] * 3]


@pytest.mark.slow
@pytest.mark.parametrize("own_script", [False, True])
def test_the_pinned_packages_alone_can_train_log_and_score(cloud, azure, own_script):
    azure.builds_environments = True
    if own_script:
        cloud.write_script(
            """
            import mlflow, pandas
            from sklearn.linear_model import LogisticRegression
            mlflow.sklearn.autolog(log_datasets=False, log_post_training_metrics=False)
            rows = pandas.read_csv(data)
            LogisticRegression().fit(rows[["visits", "usage"]], rows["churn"])
            """
        )
    result = cloud.run()
    assert (result.outcome, result.metric, result.challenger > 0.9) == ("promoted", "roc_auc", True)
