import json
from pathlib import Path

import pytest
from azure.ai.ml.entities import Data
from deltalake import write_deltalake

from retrainer.core.base.events import listening
from retrainer.core.errors import TransientError, UsageError
from retrainer.core.lifecycle.plan import make_plan
from retrainer.core.records import Run
from retrainer.core.records.jobs import JobStarted
from retrainer.programs.common.errors import InputError
from retrainer.programs.common.files import LABELS_FILE
from tests.project import customers
from tests.records import dataset

pytestmark = pytest.mark.azure

LAKE = "azureml://datastores/lake/paths"


def store(azure, path, frame):
    azure.storage.put(azure.container("lake"), path, frame.to_csv(index=False).encode())


def register(cloud, version, path, kind="uri_file"):
    asset = Data(name="customers", version=version, path=path, type=kind)
    cloud.workspace.session.call("register", lambda client: client.data.create_or_update(asset))


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.slow
def test_each_run_takes_the_latest_version_and_never_reads_its_rows(cloud, azure):
    cloud.write_script(data={"path": "azureml:customers@latest", "target": "CHURN"})
    store(azure, "exports/may file.csv", customers())
    register(cloud, "1", f"{LAKE}/exports/may file.csv")
    planned = make_plan(cloud.workspace, cloud.spec())
    assert [step.step for step in planned.steps] == [
        "prepare",
        "environment",
        "compute",
        "train",
        "score",
        "refit",
        "score",
    ]
    first = cloud.run()
    assert (first.outcome, first.data.rows) == ("promoted", 300)
    assert [(job.step, job.reused) for job in first.jobs] == [
        ("prepare", False),
        ("train", False),
        ("score", False),
    ]
    assert cloud.versions()[0].lineage.data.source == "azureml:customers:1"
    read = {request.path.rpartition("/")[2] for _, request, _ in azure.requests if request.method == "GET"}
    assert {name for name in read if name.endswith(".csv")} == {"predictions.csv"}
    azure.requests.clear()
    assert (cloud.run().outcome, azure.writes()) == ("unchanged", [])

    store(azure, "exports/june.csv", customers(400))
    register(cloud, "2", f"{LAKE}/exports/june.csv")
    second = cloud.run()
    assert (second.outcome, second.data.rows, second.changes) == ("promoted", 400, ("the data changed",))
    read = {request.path.rpartition("/")[2] for _, request, _ in azure.requests if request.method == "GET"}
    assert (second.jobs[2].step, read & {"june.csv", "train.csv", "holdout.csv"}) == ("check", set())
    azure.requests.clear()
    assert (cloud.run().outcome, azure.writes()) == ("unchanged", [])
    assert make_plan(cloud.workspace, cloud.spec()).max_new_jobs == 0


def test_a_folder_in_a_datastore_splits_as_it_would_here_and_an_overwrite_is_new_data(cloud, azure):
    rows, resources, remote = customers(), cloud.workspace.resources, f"data.path={LAKE}/parts"
    store(azure, "parts/a.csv", rows[:100])
    store(azure, "parts/b.csv", rows[100:])
    store(azure, "parts-old/c.csv", rows)
    first = dataset(cloud, remote)
    assert json.loads(resources.part(first, LABELS_FILE)) == json.loads(
        resources.part(dataset(cloud), LABELS_FILE)
    )
    store(azure, "parts/_SUCCESS", rows[:0])
    register(cloud, "1", f"{LAKE}/parts/", "uri_folder")
    assert dataset(cloud, "data.path=azureml:customers:1").id == first.id
    assert len(azure.jobs) == 1

    store(azure, "parts/b.csv", rows[100:])

    def overwrite(event):
        if isinstance(event, JobStarted):
            store(azure, "parts/b.csv", rows[200:])

    with listening(overwrite), pytest.raises(TransientError, match="changed while"):
        dataset(cloud, remote)
    assert len(azure.versions("data")["retrainer-churn-train"]) == 2


def test_bad_data_in_azure_is_refused_and_paid_for_once(cloud, azure):
    store(azure, "a.csv", customers())
    for _ in range(2):
        with pytest.raises(UsageError, match="Did you mean 'churn'"):
            dataset(cloud, f"data.path={LAKE}/a.csv", "data.target=chrun")
    assert len(azure.jobs) == 1


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("azureml:absent@latest", "no data asset azureml:absent@latest"),
        ("azureml:absent:3", "no data asset"),
        (f"{LAKE}/absent.csv", "no data at"),
        ("azureml://datastores/absent/paths/a.csv", "datastore absent"),
        (
            "azureml://subscriptions/s/resourcegroups/g/workspaces/other/datastores/lake/paths/a",
            "not this one",
        ),
        ("azureml:customers", "write azureml:NAME@latest"),
    ],
)
def test_data_that_is_not_there_creates_nothing(cloud, azure, path, message):
    with pytest.raises(UsageError, match=message):
        cloud.run(f"data.path={path}", "compute={name: cpu}")
    assert azure.writes() == []


def test_a_holdout_file_in_azure_is_read_by_the_same_job(cloud, azure):
    store(azure, "train.csv", customers()[:250])
    store(azure, "test.csv", customers()[240:])
    data = dataset(cloud, f"data.path={LAKE}/train.csv", f"split.path={LAKE}/test.csv")
    assert (data.train_rows, data.holdout_rows, len(azure.jobs)) == (240, 60, 1)


def test_a_lake_s_tables_and_partitions_are_read_as_they_are_here(cloud, azure, tmp_path):
    lake, resources = tmp_path / "lake", cloud.workspace.resources
    write_deltalake(lake / "delta", customers(500, seed=1))
    write_deltalake(lake / "delta", customers(), mode="overwrite")
    customers().to_parquet(lake / "hive", partition_cols=["plan"])
    for name in ("ice/data/a.parquet", "ice/metadata/v1.metadata.json"):
        store(azure, name, customers())
    for file in filter(Path.is_file, lake.rglob("*")):
        azure.storage.put(azure.container("lake"), file.relative_to(lake).as_posix(), file.read_bytes())

    def prepared(folder):
        return resources.ensure_data(cloud.spec(f"data.path={LAKE}/{folder}/"), None, Run("test"))

    delta, hive = prepared("delta"), prepared("hive")

    assert (delta.rows, delta.version[:7], hive.rows, "plan" in hive.features) == (300, "delta1-", 300, True)
    for folder in ("ice", "ice/data"):
        with pytest.raises(InputError, match="Iceberg"):
            prepared(folder)
