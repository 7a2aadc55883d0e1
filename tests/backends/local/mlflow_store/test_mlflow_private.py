"""Each test fails if MLflow changes a private part that we use."""

import math
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from retrainer.backends.local.mlflow_store import mlflow_private
from retrainer.backends.local.mlflow_store.database import open_client
from retrainer.backends.local.mlflow_store.tracker import Tracker
from retrainer.backends.local.state.layout import Layout

pytestmark = pytest.mark.integration

# In a process of its own, since MLflow's handlers keep their first database for good.
ASK_THE_APP = """
import sys
from werkzeug.test import Client
from retrainer.backends.local.mlflow_store.mlflow_private import tracking_app
reply = Client(tracking_app(*sys.argv[1:])).get("/api/2.0/mlflow/experiments/get-by-name?experiment_name=e")
print(reply.json["experiment"]["name"])
"""


@pytest.fixture
def layout(tmp_path, warm_jobs):
    (made := Layout(tmp_path / "state")).create()
    return made


@pytest.fixture
def database(layout):
    return layout.database


@pytest.fixture
def client(layout):
    return open_client(layout)


def query(database, sql, *values):
    with closing(sqlite3.connect(database)) as connection:
        return connection.execute(sql, values).fetchall()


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


def test_an_infinite_metric_is_not_taken_for_a_huge_number(client, layout, tmp_path):
    run = client.create_run(client.create_experiment("e", tmp_path.as_uri())).info.run_id
    client.log_metric(run, "loss", -math.inf)
    assert Tracker(layout).finish_run(run, "completed", {}) == {"loss": None}


def test_the_tracking_app_answers_from_the_given_database(client, tmp_path):
    client.create_experiment("e", tmp_path.as_uri())
    command = [sys.executable, "-c", ASK_THE_APP, client.tracking_uri, tmp_path.as_uri()]
    assert subprocess.check_output(command, text=True, cwd=tmp_path).split() == ["e"]
