"""The lifecycle with each bundled trainer."""

import json
import re

import pytest

from retrainer.core.errors import JobError
from retrainer.core.lifecycle.plan import make_plan
from tests.trainers import MODULES, need_framework

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")

TELCO = ("Telco-Customer-Churn.csv", "Churn", [], "roc_auc", 0.81)
BIKE = ("bike_day.csv", "cnt", ["instant", "dteday", "casual", "registered"], "r2", 0.80)
soak = pytest.mark.soak


def reaches_its_floor(project, folder, trainer, name, target, drop, metric, floor):
    need_framework(trainer)
    data = {"path": str(folder / name), "target": target, "drop": drop}
    project.write_spec(data=data, train={"trainer": trainer}, promote={"metric": metric})
    result = project.run()
    print(trainer, name, metric, result.challenger, result.jobs[0].usage)
    assert result.outcome == "promoted"
    assert result.challenger >= floor
    assert f"{result.jobs[0].usage['peak_memory_mb']:,.0f} MB" in result.report.read_text()


# test_public_data.py holds each trainer to both files without the flow.
@soak
@pytest.mark.parametrize("file", [TELCO, BIKE], ids=lambda file: file[0])
@pytest.mark.parametrize("trainer", MODULES)
def test_each_trainer_reaches_the_floor_on_public_data(project, shared_data, trainer, file):
    reaches_its_floor(project, shared_data, trainer, *file)


@soak
@pytest.mark.azure
@pytest.mark.parametrize("file", [TELCO, BIKE], ids=["telco", "bike"])
def test_pytorch_reaches_the_floor_on_azure(cloud, shared_data, file):
    reaches_its_floor(cloud, shared_data, "pytorch", *file)


def test_changing_the_trainer_is_the_only_edit(project, cli):
    depths, widths = ({"type": "choice", "values": values} for values in ([2, 3], [16, 32]))
    project.write_spec(
        train={"inputs": {"model": "extra_trees", "n_estimators": 30, "epochs": 8}},
        sweep={
            "sampling_algorithm": "grid",
            "search_space": {"max_depth": depths, "hidden_size": widths},
            "objective": {"primary_metric": "accuracy"},
        },
        promote={"when": "always"},
    )
    for version, (trainer, searched) in enumerate([("xgboost", "max_depth"), ("pytorch", "hidden_size")], 1):
        need_framework(trainer)
        result = project.run(f"train.trainer={trainer}")
        assert (result.model.version, result.challenger > 0.9) == (version, True)
        assert [list(trial.inputs) for trial in result.trials] == [[searched]] * 2
        assert all(job.usage["peak_memory_mb"] for job in result.jobs[:2])
    assert "the trainer changed" in result.changes
    assert result.champion > 0.9
    assert "peak_memory_mb" not in project.versions()[-1].lineage.validation
    assert len(project.mlflow.get_metric_history(project.jobs("sweep")[-1].trials[0].run_id, "accuracy")) == 9
    assert not list(project.home.glob("checkpoints/*"))
    plan = json.loads(cli("plan", "--spec", project.spec_file, "--json")[1])
    assert (plan["max_new_trials"], "ignores the inputs 'epochs'" in " ".join(plan["notes"])) == (2, True)
    assert (
        "The scikit-learn trainer does not take 'hidden_size', so the sweep leaves that out." in plan["notes"]
    )


def test_a_diverging_loss_is_the_runs_error_and_nothing_is_registered(project):
    need_framework("pytorch")
    project.write_spec(train={"trainer": "pytorch", "inputs": {"learning_rate": 1000}})
    with pytest.raises(JobError) as failure:
        project.run()
    assert re.search(r"failed\. Training diverged: .+ Lower learning_rate", failure.value.cause)
    assert (len(project.jobs()), project.versions()) == (1, [])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("train.inputs.epoch=3", "PyTorch trainer does not take the input 'epoch'. Did you mean 'epochs'"),
        ("train.inputs.dropout=1", "dropout is 1, but must be a number from 0 to below 1"),
        ("train.inputs.epochs=true", "must be a whole number"),
        ("sweep.search_space.layer={type: choice, values: [1]}", "Did you mean 'layers'"),
        ("sweep.search_space.epochs={type: choice, values: [1, 0]}", "epochs is 0"),
        (
            "sweep.search_space.epochs={type: uniform, min_value: 1, max_value: 9}",
            "draws fractions for epochs",
        ),
        ("sweep.search_space.dropout={type: uniform, min_value: 0, max_value: 5}", "such as 5 for dropout"),
    ],
)
def test_a_wrong_input_starts_no_job(project, cli, change, message):
    code, _, errors = cli(
        "run", "--spec", project.spec_file, "--set", "train.trainer=pytorch", "--set", change
    )
    assert (code, message in " ".join(errors.split()), project.jobs()) == (2, True, [])


def test_a_trainer_of_one_process_is_given_one_node(project):
    several = ["train.resources.instance_count=2", "train.distribution.type=pytorch"]
    spec = project.spec("train.trainer=xgboost", *several)
    assert (spec.train.launch, spec.train.resources.instance_count) == (None, 1)
    assert "so it gets one node" in " ".join(make_plan(project.workspace, spec).notes)


def test_a_sweep_over_only_another_trainers_inputs_is_left_out(project):
    spec = project.spec("train.trainer=pytorch", "sweep.search_space.max_depth={type: randint, upper: 9}")
    plan = make_plan(project.workspace, spec)
    assert "sweep" not in [step.step for step in plan.steps]
    assert "The PyTorch trainer does not take 'max_depth', so there is no sweep." in plan.notes
