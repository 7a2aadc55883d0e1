import json
import os
import shutil
import subprocess
from contextlib import suppress

import pytest

from tests.endpoints import Client
from tests.project import Project, customers, need

pytestmark = pytest.mark.usefixtures("warm_jobs")


def failure_of(cli, *words):
    code, output, errors = cli(*words, "--json")
    assert "Traceback" not in errors
    assert json.loads(output)["exit_code"] == code
    return code, errors


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("data.path=absent.csv", "absent.csv does not exist"),
        ("data.path=.", "holds the spec"),
        ("data.target=chrun", "Did you mean 'churn'?"),
        ("data.drop=[plna]", "Did you mean 'plan'?"),
        ("data.drop=[usage, visits, plan]", "no column to learn from"),
        ("data.taget=churn", "Did you mean 'target'?"),
        ("train.inputs.max_dept=3", "Did you mean 'max_depth'?"),
        ("train={code: absent, command: run}", "does not exist"),
        ("environment.conda_file=absent.yml", "does not exist"),
        ("budget.max_node_hours=0.01", "could use 0.06667 node-hours"),
    ],
)
def test_a_wrong_spec_is_refused_before_anything_is_created(project, cli, change, message):
    code, errors = failure_of(cli, "run", "--spec", project.spec_file, "--set", change)
    assert (code, message in errors) == (2, True), errors
    assert not project.home.exists()


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.parametrize("command", ["plan", "run"])
@pytest.mark.parametrize(
    ("frame", "change", "message"),
    [
        (customers().assign(churn="no"), "tags={}", "only one class, 'no'"),
        (customers(5), "tags={}", "too few rows"),
        (customers().assign(churn=["yes"] + ["no"] * 299), "tags={}", "too few rows of the rarer classes"),
        (customers().assign(churn=[f"c{n}" for n in range(300)]), "tags={}", "300 classes"),
        (customers().assign(churn=[*range(299), "many"]), "tags={}", "not numbers: 'many'"),
        (customers().assign(usage=[f"{n + 1},500" for n in range(300)]), "tags={}", "may group thousands"),
        (customers(), "train.inputs.max_depth=abc", "'max_depth' parameter"),
        (customers(), "data.task=regression", "not numbers"),
        (customers(), "promote.metric=rmse", "A metric such as rmse needs numbers"),
        (
            customers().assign(churn=lambda rows: rows.usage * rows.visits),
            "promote.metric=f1",
            "with a metric such as rmse",
        ),
        (customers(), "sweep.search_space.C={type: randint, upper: 3}", "would change nothing"),
    ],
)
def test_data_that_cannot_train_starts_no_job(project, cli, command, frame, change, message):
    project.write_data(frame)
    code, errors = failure_of(cli, command, "--spec", project.spec_file, "--set", change)
    assert (code, message in errors) == (2, True), errors
    assert project.jobs() == []


def test_a_command_that_would_see_the_holdout_is_refused(project, cli):
    plan = ("plan", "--spec", project.spec_file, "--set")
    code, errors = failure_of(cli, *plan, f"train.command=python train.py '{project.data_file}'")
    assert (code, "the rows that judge it" in errors) == (2, True)
    assert "would train on the holdout" in cli(*plan, "train.command=python train.py")[2]


def test_commands_explain_what_is_missing(project, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "retrainer init" in failure_of(cli, "run")[1]
    assert "no job called" in failure_of(cli, "job", "cancel", "nothing")[1]
    assert (
        "no registered model" in failure_of(cli, "predict", project.data_file, "--spec", project.spec_file)[1]
    )
    assert cli("job", "list", "--json")[:2] == (0, "[]\n")
    assert cli("model", "list", "--json", "--spec", project.spec_file)[:2] == (0, "[]\n")
    assert cli("gc")[0] == 0
    assert not list(tmp_path.rglob(".retrainer"))


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", folder]
    need(
        os.geteuid() == 0 and subprocess.run(mount, check=False).returncode == 0, "the right to mount a tmpfs"
    )
    project = Project(folder)
    yield project
    project.stop()
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.slow
def test_a_full_disk_is_named_at_each_stage_and_loses_nothing(small_disk, cli):
    project, filler = small_disk, small_disk.folder / "filler"
    where = ("--spec", project.spec_file)
    project.write_script(
        f"""
        if threshold == 0 and not os.path.exists({str(filler)!r}):
            with open({str(filler)!r}, "wb") as file:
                while True: file.write(bytes(4096))
        save(output, threshold)
        """,
        threshold=1,
    )
    project.run()
    versions = project.versions()

    def fails_for_space(*words):
        code, errors = failure_of(cli, "run", *where, *words)
        assert (code, "disk is full" in errors, "retrainer gc" in errors) == (1, True, True), errors

    # In the middle of a job, then before a run, then while the data is copied.
    fails_for_space("--set", "train.inputs.threshold=0")
    fails_for_space()
    assert cli("gc", *where)[0] == 0
    filler.write_bytes(b"")
    big = project.folder / "big.csv"
    big.write_bytes(
        project.data_file.read_bytes() + b"1,1,basic,no\n" * (shutil.disk_usage(filler).free // 25)
    )
    fails_for_space("--set", "data.path=big.csv")
    big.unlink()

    assert project.versions() == versions
    assert project.run().outcome == "unchanged"
    assert project.run("train.inputs.threshold=0").model.version == 2


@pytest.mark.usefixtures("prefect_server", "warm_jobs")
@pytest.mark.slow
def test_on_a_full_disk_the_endpoint_and_predict_still_answer(small_disk, cli):
    project = small_disk
    project.write_script(deploy={"online": True}, monitor={"key": "visits"})
    project.run()
    client = Client(project, cli)
    with suppress(OSError), (project.folder / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))

    assert [client.answer() for _ in range(3)] == [["yes"]] * 3
    code, output, errors = cli("predict", project.data_file, "--spec", project.spec_file)
    assert (code, len(output.splitlines())) == (0, 301), errors
    (project.folder / "filler").unlink()


def test_folders_that_are_nested_too_deeply_are_named(project, cli):
    deepest = project.folder / "deep"
    for _ in range(1100):
        deepest.mkdir()
        deepest /= "d"
    deepest.write_text("a,y\n1,0\n2,1\n")
    project.write_spec(train={"code": "deep", "command": "python train.py ${{inputs.data}}"})
    try:
        code, _, errors = cli("inspect", project.folder / "deep")
        # From Python 3.12 on, any depth is read.
        assert code == 0 or "nested too deeply" in errors
        assert "nested more than 100 deep" in cli("plan", "--spec", project.spec_file)[2]
    finally:
        subprocess.run(["rm", "-rf", project.folder / "deep"], check=True)
