"""Each test fails if MLflow changes a private part that we use."""

import importlib
import math
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import mlflow.models
import mlflow.sklearn
import pytest
from mlflow import MlflowClient
from sklearn.dummy import DummyRegressor

from retrainer.training.common import mlflow_private

pytestmark = pytest.mark.integration

# In a process of its own, since MLflow's handlers keep their first database for good.
ASK_THE_APP = """
import sys
from werkzeug.test import Client
from retrainer.training.common.mlflow_private import tracking_app
reply = Client(tracking_app(*sys.argv[1:])).get("/api/2.0/mlflow/experiments/get-by-name?experiment_name=e")
print(reply.json["experiment"]["name"])
"""


@pytest.fixture(scope="module")
def empty_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    mlflow_private.upgrade_database(f"sqlite:///{path}")
    return path


@pytest.fixture
def database(empty_database, tmp_path):
    return shutil.copyfile(empty_database, tmp_path / "mlflow.db")


@pytest.fixture
def client(database):
    return MlflowClient(f"sqlite:///{database}", f"sqlite:///{database}")


def query(database, sql, *values):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(sql, values).fetchall()


def test_an_upgrade_creates_the_tables_and_can_be_repeated(database):
    revision = query(database, "SELECT version_num FROM alembic_version")
    mlflow_private.upgrade_database(f"sqlite:///{database}")
    assert revision == query(database, "SELECT version_num FROM alembic_version") != []


def test_the_queries_give_live_versions_with_their_tags_and_aliases(client, database):
    client.create_registered_model("m")
    client.create_model_version("m", "file:///gone")
    kept = client.create_model_version("m", "file:///kept", tags={"k": "v"})
    client.delete_model_version("m", "1")
    client.set_registered_model_alias("m", "champion", "2")
    versions = query(database, mlflow_private.MODEL_VERSIONS_SQL, "m")
    assert versions == [(2, "file:///kept", kept.creation_timestamp)]
    assert query(database, mlflow_private.MODEL_TAGS_SQL, "m") == [(2, "k", "v")]
    assert query(database, mlflow_private.MODEL_ALIASES_SQL, "m") == [("champion", 2)]


def test_the_location_columns_are_all_that_hold_a_location(client, database, tmp_path):
    home = (tmp_path / "artifacts").as_uri()
    experiment = client.create_experiment("e", home)
    client.create_run(experiment)
    client.create_logged_model(experiment)
    client.create_registered_model("m")
    client.create_model_version("m", f"{home}/model")
    holding = {
        (table, column)
        for (table,) in query(database, "SELECT name FROM sqlite_master WHERE type = 'table'")
        for (column,) in query(database, "SELECT name FROM pragma_table_info(?)", table)
        if query(database, f'SELECT 1 FROM "{table}" WHERE instr("{column}", ?)', home)
    }
    assert holding == set(mlflow_private.LOCATION_COLUMNS)


def test_an_infinite_metric_is_stored_as_a_huge_number(client, tmp_path):
    run = client.create_run(client.create_experiment("e", tmp_path.as_uri())).info.run_id
    client.log_metric(run, "loss", -math.inf)
    assert mlflow_private.STORED_INFINITY <= -client.get_run(run).data.metrics["loss"] < math.inf


def test_the_tracking_app_answers_from_the_given_database(client, tmp_path):
    client.create_experiment("e", tmp_path.as_uri())
    command = [sys.executable, "-c", ASK_THE_APP, client.tracking_uri, tmp_path.as_uri()]
    assert subprocess.check_output(command, text=True, cwd=tmp_path).split() == ["e"]


def test_an_artifact_repository_uploads_a_folder(tmp_path):
    (tmp_path / "from").mkdir()
    (tmp_path / "from/a.txt").write_text("a")
    repository = mlflow_private.artifact_repository((tmp_path / "to").as_uri())
    repository.log_artifacts(str(tmp_path / "from"), "report")
    assert (tmp_path / "to/report/a.txt").read_text() == "a"


def test_saving_a_model_calls_the_wrapped_inference(tmp_path, monkeypatch):
    original = mlflow.models.infer_pip_requirements
    # So that the original is put back afterwards.
    monkeypatch.setattr(mlflow.models, "infer_pip_requirements", original)
    mlflow_private.wrap_requirement_inference(
        lambda infer: lambda model_uri, flavor, **_: [f"{flavor}-{infer is original}"]
    )
    mlflow.sklearn.save_model(DummyRegressor(), tmp_path / "m", serialization_format="cloudpickle")
    assert "sklearn-True" in (tmp_path / "m/requirements.txt").read_text().split()


def test_what_is_loaded_before_a_fork_still_exists():
    for name in (
        *mlflow_private.STORE_MODULES,
        mlflow_private.AUTOLOG_MODULE,
        mlflow_private.REST_CLIENT_MODULE,
    ):
        importlib.import_module(name)
    mlflow_private.cache_installed_packages()
