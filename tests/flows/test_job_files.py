"""Azure ML's files, and people's unchanged scripts, inside the lifecycle."""

import pytest
import yaml

from retrainer.backends.local.envs.azure_equivalents import notice_for, packages_here
from retrainer.core.base.events import Note, listening
from retrainer.core.errors import UsageError
from retrainer.core.spec.form import spec_from_form
from tests.job_files import submitted, write_job
from tests.project import RULE_SCRIPT, azure_in_soak

CURATED = "azureml://registries/azureml/environments/sklearn-1.5/labels/latest"
CLOUD_FILE = {"type": "uri_file", "path": "azureml:customers@latest"}
AUTOLOGGING = """
import argparse, mlflow, pandas
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

parser = argparse.ArgumentParser()
parser.add_argument("--data")
rows = pandas.read_csv(parser.parse_args().data)
mlflow.sklearn.autolog()
x, held_x, y, held_y = train_test_split(rows[["usage", "visits"]], rows["churn"], random_state=0)
model = LogisticRegression().fit(x, y)
mlflow.log_metric("accuracy", (model.predict(held_x) == held_y).mean())
"""


@pytest.mark.usefixtures("prefect_server", "warm_jobs")
@azure_in_soak
def test_a_sweep_file_runs_in_the_lifecycle_on_the_training_part(anywhere):
    (anywhere.folder / "src").mkdir()
    (anywhere.folder / "src/train.py").write_text(
        RULE_SCRIPT + "assert os.listdir(data) == ['train.csv']\n"
        "pathlib.Path(sys.argv[4], 'plot.txt').touch(); log('fit', -abs(threshold)); save(output, threshold)"
    )
    command = (
        "python train.py ${{inputs.rows}} ${{outputs.trained}} ${{search_space.threshold}} ${{outputs.plots}}"
    )
    write_job(
        anywhere,
        type="sweep",
        trial={"code": "src", "command": command, "environment": CURATED},
        inputs={"rows": {"path": "azureml:customers@latest"}},
        outputs={"trained": {"type": "mlflow_model"}, "plots": None},
        sampling_algorithm="grid",
        search_space={"threshold": {"type": "choice", "values": [2, 0]}},
        objective={"primary_metric": "fit", "goal": "maximize"},
        early_termination={"type": "bandit", "slack_amount": 5},
        limits={"max_total_trials": 2},
    )
    anywhere.write_spec(train="file:job.yml")
    events = []
    with listening(events.append):
        result = anywhere.run()
    assert (result.outcome, anywhere.versions()[0].lineage.inputs) == ("promoted", {"threshold": 0})
    notes = " ".join(event.text for event in events if isinstance(event, Note))
    assert "The bandit policy cannot act" in notes
    assert ("cannot run locally" in notes) == (anywhere.kind == "local")


@pytest.mark.soak
@pytest.mark.usefixtures("prefect_server")
def test_a_script_that_only_autologs_gives_one_run_and_a_registered_model(anywhere, request):
    if anywhere.kind == "azure":
        request.getfixturevalue("azure").builds_environments = True
    (anywhere.folder / "train.py").write_text(AUTOLOGGING)
    job = {"code": "train.py", "command": "python train.py --data ${{inputs.x}}", "inputs": {"x": CLOUD_FILE}}
    write_job(anywhere, **job, environment=None)
    anywhere.write_spec(train="file:job.yml")
    result = anywhere.run()
    assert (result.outcome, result.metric, result.challenger > 0.9) == ("promoted", "roc_auc", True)
    assert {"accuracy", "training_score"} <= anywhere.workspace.jobs.get(result.source).metrics.keys()
    if anywhere.kind == "local":
        assert sorted(run.data.tags["retrainer.step"] for run in anywhere.runs()) == ["score", "train"]


def test_only_a_script_whose_metrics_would_miss_its_run_on_azure_gets_a_preamble(project, cli):
    for opening, changed in (("", True), ("mlflow.start_run()", False)):
        file = write_job(project, opening + AUTOLOGGING, code="src", command="python main.py")
        notes = submitted(cli, project, file, "--dry-run", "--workspace=azure")[1]["notes"]
        assert any("gets a preamble" in note for note in notes) == changed


def test_the_spec_and_its_overrides_win_over_the_file_whose_paths_are_its_own(project):
    (elsewhere := project.folder / "jobs/envs").mkdir(parents=True)
    (elsewhere / "env.yml").write_text("{image: a, conda_file: conda.yml, os_type: linux}")
    job = {
        "code": "src",
        "command": "run ${{inputs.a}} ${{inputs.b}} ${{inputs.csv}} ${{inputs.extra}}",
        "inputs": {"a": 1, "b": 2, "csv": CLOUD_FILE, "extra": CLOUD_FILE},
        "environment": "file:envs/env.yml",
        "compute": "azureml:theirs",
        "limits": {"timeout": 90},
    }
    (elsewhere.parent / "job.yml").write_text(yaml.safe_dump(job))
    project.write_spec(train="file:jobs/job.yml")
    with pytest.raises(UsageError, match="only one can be the training part"):
        project.spec()
    project.write_spec(train={"file": "jobs/job.yml", "data_input": "csv"})
    with pytest.raises(UsageError, match="also reads 'extra'"):
        project.spec()
    project.write_spec(
        train={"file": "jobs/job.yml", "inputs": {"a": 5, "extra": "x"}}, compute="azureml:ours"
    )
    spec = project.spec("train.inputs.b=7")
    assert spec.train.command == "run ${{inputs.a}} ${{inputs.b}} ${{inputs.data}} ${{inputs.extra}}"
    assert (spec.train.inputs, spec.train.limits.timeout) == ({"a": 5, "b": 7, "extra": "x"}, 90)
    assert (spec.train.code, spec.environment.conda_file) == (
        elsewhere.parent / "src",
        elsewhere / "conda.yml",
    )
    assert spec.compute.name == "ours"


@pytest.mark.parametrize("change", ["sweep=file:job.yml", "sweep.file=job.yml"])
def test_the_run_form_cannot_name_a_job_file(project, change):
    trial = {"command": "echo ${{search_space.x}}"}
    objective = {"primary_metric": "m", "goal": "maximize"}
    write_job(
        project,
        type="sweep",
        trial=trial,
        search_space={"x": {"type": "randint", "upper": 3}},
        objective=objective,
    )
    assert project.spec(change).train.command == "echo ${{inputs.x}}"
    with pytest.raises(UsageError, match="In the form: sweep"):
        spec_from_form(project.spec_file, None, "", False, [change])


@pytest.mark.parametrize(
    ("environment", "wanted"),
    [
        (CURATED, {"scikit-learn~=1.5.0", "pandas~=1.5.3"}),
        ("azureml:AzureML-sklearn-9:1", {"scikit-learn", "matplotlib"}),
        ("azureml:AzureML-acpt-pytorch-2.8-cuda12.6@latest", {"torch", "torchvision"}),
        ("azureml:AzureML-lightgbm-3.3:1", {"lightgbm"}),
        ({"build": {"path": "docker"}}, {"humanize==4.9.0"}),
    ],
)
def test_an_environment_that_only_azure_has_maps_to_a_stated_one(project, environment, wanted):
    (project.folder / "docker").mkdir()
    (project.folder / "docker/Dockerfile").write_text("FROM python\nRUN pip install -r /tmp/needs.txt")
    (project.folder / "docker/needs.txt").write_text("humanize==4.9.0")
    project.write_script("import torchvision" * ("torch" in wanted), environment=environment)
    pip = set(packages_here(project.spec()).pip)
    assert (wanted <= pip, "torch" in pip) == (True, "torch" in wanted)
    assert "cannot run locally, so the job gets" in notice_for(project.spec())


def test_an_input_with_a_hyphen_is_renamed_for_the_spec(project):
    write_job(
        project,
        command="run ${{inputs.reg-rate}} ${{outputs.m}}",
        inputs={"reg-rate": 1},
        outputs={"m": None},
    )
    project.write_spec(train="file:job.yml")
    train = project.spec("train.inputs.reg_rate=2").train
    assert (train.inputs, "${{inputs.reg_rate}}" in train.command) == ({"reg_rate": 2}, True)
