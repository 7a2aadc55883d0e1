"""`doctor` on the local workspace. tests/backends/azure/test_doctor.py has Azure's checks."""

import json

import pytest
from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings


@pytest.fixture
def doctor(project, cli):
    def examine(*words):
        code, output, _ = cli("doctor", "--json", "--spec", project.spec_file, *words)
        found = json.loads(output)
        assert code == (0 if found["ok"] else 1)
        return {each["name"]: each for each in found["checks"]}

    return examine


def with_status(checks, status):
    return [name for name, each in checks.items() if each["status"] == status]


def test_each_check_has_one_line_and_nothing_is_created(project, cli):
    before = sorted(project.folder.rglob("*"))
    code, output, _ = cli("doctor", "--spec", project.spec_file)
    versions, checks, verdict = output.split("\n\n")
    assert (code, verdict, "retrainer " in versions) == (0, "Ready.\n", True)
    assert [line.split()[:2] for line in checks.splitlines()][:3] == [
        ["ok", n] for n in ("spec", "login", "roles")
    ]
    assert (len(checks.splitlines()), sorted(project.folder.rglob("*"))) == (11, before)


@pytest.mark.parametrize(
    ("change", "name", "cause"),
    [
        ("trian.device=cpu", "spec", "trian"),
        ("budget.max_node_hours=0.001", "spec", "could use"),
        ("data.target=chrun", "data", "chrun"),
        ("data.path=absent.csv", "data", "absent.csv"),
    ],
)
def test_a_mistake_fails_its_own_check_with_a_remedy(doctor, change, name, cause):
    checks = doctor("--set", change)
    assert (with_status(checks, "failed"), checks["prefect"]["status"]) == ([name], "ok")
    assert cause in checks[name]["detail"]


def test_a_state_folder_that_cannot_be_used_is_named(project, doctor, monkeypatch):
    project.home.mkdir()
    (project.home / "mlflow.db").write_text("not a database" * 100)
    assert doctor()["mlflow"]["remedy"].endswith("move it away and run: retrainer model restore")
    (project.home / "mlflow.db").unlink()
    monkeypatch.setenv("RETRAINER_HOME", str(project.data_file / "state"))
    assert "not a folder that you can write to" in doctor()["storage"]["detail"]


def test_an_unset_webhook_variable_is_only_a_warning(doctor):
    checks = doctor("--set", "notify.webhook=env:ABSENT_HOOK")
    assert (with_status(checks, "warning"), with_status(checks, "failed")) == (["spec"], [])


@pytest.mark.usefixtures("prefect_server")
def test_a_prefect_server_must_take_the_password_and_none_is_shown(doctor):
    assert "answers" in doctor()["prefect"]["detail"]
    with temporary_settings({PREFECT_API_AUTH_STRING: "me:hunter2"}):
        assert "answers 401" in doctor()["prefect"]["detail"]
    with temporary_settings({PREFECT_API_URL: "http://me:hunter2@127.0.0.1:1/api"}):
        found = doctor()["prefect"]
    assert ("does not answer" in found["detail"], "hunter2" in str(found)) == (True, False)


@pytest.mark.usefixtures("warm_jobs")
def test_a_smoke_test_leaves_the_state_folder_alone(project, doctor, monkeypatch, tmp_path):
    monkeypatch.setenv("RETRAINER_HOME", str(home := tmp_path / "state"))
    checks = doctor("--smoke")
    assert (with_status(checks, "ok")[-2:], home.exists()) == (["smoke", "clean-up"], False), checks
