"""A model goes from one workspace to another, which then needs nothing of the first."""

import json
import os
import shutil
import signal
import subprocess
import sys

import pytest
from sklearn.metrics import roc_auc_score

from retrainer.backends.azure.client.blobs import Blobs, folder_of
from retrainer.flows import monitor
from tests.endpoints import Client
from tests.project import Project, customers, python_path

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server", "warm_jobs")]

# The real command, which is killed once everything but the version has been copied.
KILLED = """
import os, sys
from retrainer.backends.local.models import LocalModels
from retrainer.cli.main import main
kind = LocalModels
if sys.argv.pop() == "azure":
    from retrainer.backends.azure.models import AzureModels as kind
kind.add = lambda *_, **__: os.kill(os.getpid(), 9)
main()
"""


def keyed(count, seed):
    return customers(count, seed).assign(customer_id=[f"c{seed}-{n:04}" for n in range(count)])


def stored_text(project):
    if project.kind == "local":
        return b"".join(file.read_bytes() for file in project.home.rglob("*") if file.is_file())
    blobs, folder = Blobs(project.workspace.session), folder_of(project.name)
    return b"".join(blobs.read(folder / name) for name in blobs.under(folder))


@pytest.fixture
def production(request, tmp_path):
    """Named in the environment, if it is on Azure. The source names its own workspace in its spec."""
    if request.param == "azure":
        request.getfixturevalue("azure")
    made = Project(tmp_path / "production", request.param, "churn-live")
    made.data_file.unlink()
    yield made
    made.stop() if request.param == "local" else None


ON_AZURE = [pytest.mark.azure, pytest.mark.xdist_group("azure-contract")]


@pytest.mark.parametrize(
    ("origin", "production"),
    [
        ("local", "local"),
        pytest.param("azure", "azure", marks=ON_AZURE),
        pytest.param("local", "azure", marks=[*ON_AZURE, pytest.mark.soak]),
    ],
    indirect=["production"],
)
def test_a_release_survives_a_kill_and_then_stands_alone(origin, production, tmp_path, cli, request):
    def command(project, *words):
        code, output, errors = cli(*words, "--json", "--spec", project.spec_file)
        assert code == 0, errors
        return json.loads(output)

    source, where = Project(tmp_path / "development", origin), {}
    if origin == "azure":
        other = request.getfixturevalue("stand_in").new_workspace()
        where = {
            "azure": dict(
                zip(
                    ("subscription_id", "resource_group", "workspace_name"),
                    other.coordinates.values(),
                    strict=True,
                )
            )
        }
    source.write_data(keyed(600, 0))
    source.write_spec(train={"inputs": {"model": "linear"}}, promote={"when": "always"}, **where)
    first, second = source.run(), source.run("train.inputs.C=0.001")
    production.write_spec(
        deploy={"online": True, "batch": {"keep": "customer_id"}},
        monitor={"labels": "labels.csv", "period": "month"},
    )
    release = ["model", "release", "--to", production.spec_file]
    assert (
        "same name and workspace"
        in cli("model", "release", "--to", source.spec_file, "--spec", source.spec_file)[2]
    )

    words = [
        sys.executable,
        "-c",
        KILLED,
        *release,
        "--version=1",
        "--spec",
        source.spec_file,
        production.kind,
    ]
    killed = subprocess.run(words, env=os.environ | {"PYTHONPATH": python_path()}, capture_output=True)
    assert (killed.returncode, production.versions()) == (-signal.SIGKILL, []), killed.stderr
    done = [command(source, *release, *flags) for flags in (["--version=1"], [], [])]
    assert [(each["version"], each["added"], each["deployed"]["online"]["changed"]) for each in done] == [
        (1, True, True),
        (2, True, True),
        (2, False, False),
    ]
    assert [(each["score"], each["released_from"]["version"]) for each in done[:2]] == [
        (first.challenger, 1),
        (second.challenger, 2),
    ]
    rows = keyed(300, 1)
    rows.drop(columns="churn").to_csv(file := tmp_path / "new.csv", index=False)
    before = [each["probability_yes"] for each in command(source, "predict", file, "--version=1")]

    # Only the sample that a rollout checks has come along.
    there = stored_text(production)
    assert not any(key.encode() in there for key in keyed(600, 0).customer_id)
    assert (
        sum(f"{row.usage},{row.visits},{row.plan}".encode() in there for row in keyed(600, 0).itertuples())
        == 50
    )
    shutil.rmtree(source.folder)
    if origin == "azure":
        for name in ("models", "environments", "data"):
            other.assets[name].clear()
        other.jobs.clear()
    assert command(production, "model", "rollback")["deployed"]["online"]["version"] == 3
    assert Client(production, cli).answer() == ["yes"]
    for flags in (["--keep", "customer_id"], ["--batch"]):
        scored = command(production, "predict", file, *flags)
        assert [each["probability_yes"] for each in scored] == pytest.approx(before)
        assert [each["customer_id"] for each in scored] == list(rows.customer_id)
    rows.to_csv(production.folder / "labels.csv", index=False)
    found = monitor(production.spec_file)
    assert (found.status, found.expected) == ("ok", first.challenger)
    assert found.score == pytest.approx(roc_auc_score(rows.churn, before))
    assert found.periods[-1].prediction_drift is not None
    assert len(list(found.report.parent.glob("*-release-*/report.html"))) == 2
    assert "by release of churn version 2" in found.report.read_text()


def test_a_release_of_a_script_has_none_of_the_addresses_that_its_model_ignores(project, tmp_path, cli):
    rows = customers(600).assign(
        email=[f"person{n}@example.com" for n in range(600)],
        referrer=[f"friend{n % 250}@example.com" for n in range(600)],
        owner=[f"seller{n % 16}@example.com" for n in range(600)],
    )
    project.write_data(rows)
    project.write_script()
    report = project.run().report.read_text()
    production = Project(tmp_path / "production")
    production.write_spec(deploy={"online": True})
    try:
        code, _, errors = cli("model", "release", "--to", production.spec_file, "--spec", project.spec_file)
    finally:
        production.stop()
    assert (code, "@example.com" in report, b"@example.com" in stored_text(production)) == (
        0,
        False,
        False,
    ), errors


def test_a_script_that_is_split_by_a_date_is_released_and_deployed(project, tmp_path, cli):
    project.write_data(
        customers(600).assign(day=[f"2024-{1 + n % 12:02}-{1 + n % 25:02}" for n in range(600)])
    )
    # Its model names no columns, so it is given all of them.
    body = """
    import mlflow

    class Model(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return ["yes" if each < 0 else "no" for each in model_input["usage"]]

    mlflow.pyfunc.save_model(output, python_model=Model(), pip_requirements=[])
    """
    project.write_script(body, split={"key": "day"}, promote={"when": "always"})
    project.run()
    production = Project(tmp_path / "production")
    production.write_spec(deploy={"online": True})
    try:
        code, _, errors = cli("model", "release", "--to", production.spec_file, "--spec", project.spec_file)
    finally:
        production.stop()
    assert code == 0, errors
    (sample,) = production.home.glob("datasets/*/sample.json")
    assert ("2000-01-0" in sample.read_text(), "2024-" in sample.read_text()) == (True, False)
