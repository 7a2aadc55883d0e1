import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from retrainer.backends.local.mlflow_store.database import ensure_store, open_client, path_of
from retrainer.backends.local.mlflow_store.tracker import Tracker
from retrainer.backends.local.workspace import LocalWorkspace
from retrainer.core.errors import ChampionChangedError, RetrainerError, UsageError
from tests.project import eventually
from tests.records import dataset, lineage

pytestmark = pytest.mark.integration

FIRST_RUN = """
import pathlib, sys, mlflow.store.db.utils
from retrainer.backends.local.mlflow_store.database import open_client
from retrainer.backends.local.workspace import LocalWorkspace
print("ready", flush=True)
sys.stdin.read()
workspace = LocalWorkspace(pathlib.Path(sys.argv[1]))
workspace.connect(None)
open_client(workspace.layout).create_experiment(sys.argv[2])
"""


def first_runs(home, names):
    """Processes that have finished importing, released together."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [subprocess.Popen([sys.executable, "-c", FIRST_RUN, home, name], **pipes) for name in names]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    return processes


def trained(project, job):
    model = project.home / "jobs" / job / "outputs/model"
    model.mkdir(parents=True)
    (model / "MLmodel").write_text(job)
    return lineage(dataset(project), job)


@pytest.mark.slow
def test_racing_first_runs_all_succeed_after_one_was_killed_in_the_migration(tmp_path):
    home = tmp_path / "home"
    (victim,) = first_runs(home, ["killed"])
    eventually(lambda: any(path.stat().st_size > 100_000 for path in home.glob("staging/*/mlflow.db")))
    victim.kill()
    victim.wait()
    assert not (home / "mlflow.db").exists()
    assert [process.wait() for process in first_runs(home, "abc")] == [0, 0, 0]
    assert {each.name for each in open_client(LocalWorkspace(home).layout).search_experiments()} >= set("abc")


def test_a_database_from_an_older_mlflow_is_upgraded_whole(tmp_path):
    import sqlalchemy
    from alembic import command
    from mlflow.store.db import utils

    layout = LocalWorkspace(tmp_path).layout
    uri = f"sqlite:///{layout.database}"
    utils.InitialBase.metadata.create_all(sqlalchemy.create_engine(uri))
    command.upgrade(utils._get_alembic_config(uri), "+20")
    with closing(sqlite3.connect(layout.database)) as database, database:
        database.execute(
            "INSERT INTO experiments (experiment_id, name, lifecycle_stage) VALUES (7, 'old', 'active')"
        )
    (tmp_path / "mlflow.json").write_text(json.dumps({"mlflow": "2.0.0", "home": tmp_path.as_uri()}))
    assert open_client(layout).get_experiment("7").name == "old"


def test_a_database_from_a_newer_mlflow_is_refused_and_left_alone(project):
    project.workspace.connect(project.spec())
    layout = project.workspace.layout
    with closing(sqlite3.connect(layout.database)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'future'")
    (project.home / "mlflow.json").write_text(json.dumps({"mlflow": "9.0.0"}))
    before = layout.database.read_bytes()
    with pytest.raises(RetrainerError, match=r"9\.0\.0"):
        ensure_store(layout)
    assert layout.database.read_bytes() == before


@pytest.mark.usefixtures("warm_jobs")
def test_a_state_folder_that_was_moved_still_finds_its_artifacts_and_models(project):
    project.workspace.connect(project.spec())
    tracker = Tracker(project.workspace.layout)
    run = project.mlflow.create_run(tracker.experiment("churn")).info.run_id
    project.mlflow.log_text(run, "kept", "note.txt")
    project.workspace.models.add("churn", trained(project, "churn-train-a-1"), after=None)

    client = open_client(LocalWorkspace(project.home.rename(project.folder / "moved")).layout)

    assert (path_of(client.get_run(run).info.artifact_uri) / "note.txt").read_text() == "kept"
    assert (path_of(client.get_model_version_download_uri("churn", "1")) / "MLmodel").is_file()


def test_a_later_format_is_refused(tmp_path):
    (tmp_path / "retrainer-state.json").write_text('{"format": 2}')
    with pytest.raises(UsageError, match="Upgrade retrainer"):
        LocalWorkspace(tmp_path)


def test_a_folder_with_the_users_own_data_is_not_taken_over(tmp_path):
    (tmp_path / "data").mkdir()
    with pytest.raises(UsageError, match="not a retrainer workspace"):
        LocalWorkspace(tmp_path).connect(None)


def test_adding_a_version_is_idempotent_and_needs_the_champion_it_was_judged_against(project):
    project.workspace.connect(project.spec())
    models, one, two = (
        project.workspace.models,
        trained(project, "churn-train-a-1"),
        trained(project, "churn-train-b-1"),
    )
    assert models.add("churn", one, after=None).version == 1
    with pytest.raises(ChampionChangedError):
        models.add("churn", two, after=None)
    project.mlflow.delete_registered_model_alias("churn", "champion")
    assert models.add("churn", one, after=None).version == 1
    assert int(project.mlflow.get_model_version_by_alias("churn", "champion").version) == 1
    assert (models.add("churn", two, after=1).path / "MLmodel").read_text() == two.source
    assert [version.lineage for version in project.versions()] == [one, two]
