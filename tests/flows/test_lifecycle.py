import os
import subprocess
import sys

import mlflow
import pandas as pd
import pytest
from prefect import flow
from uv import find_uv_bin

from retrainer import tasks
from retrainer.backends.local.gc import collect
from retrainer.core.errors import JobError, UsageError
from retrainer.core.lifecycle.plan import make_plan
from retrainer.flows import retrain
from tests.project import ROOT, customers, grid, task_runs

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")

STEPS = {
    *("connect", "register-data", "build-environment", "ensure-compute"),
    *("submit-training", "run-sweep", "gate", "register-model"),
}


@pytest.mark.soak
def test_telco_from_three_keys_then_with_twenty_trials(project, shared_data, tmp_path):
    data = {"path": str(shared_data / "Telco-Customer-Churn.csv"), "target": "Churn"}
    project.write_spec(data=data)
    first = project.run()
    assert (first.outcome, first.metric, first.model.version) == ("promoted", "roc_auc", 1)
    assert first.challenger >= 0.81
    assert first.data.rows == first.data.train_rows + first.data.holdout_rows == 7043

    space = {
        "learning_rate": {"type": "uniform", "min_value": 0.03, "max_value": 0.2},
        "max_depth": {"type": "choice", "values": [2, 3, 4]},
    }
    project.write_spec(data=data, sweep={"search_space": space, "limits": {"max_total_trials": 20}})
    state = retrain(project.spec_file, return_state=True)
    result = state.result()
    assert {name: run.state.name for name, run in task_runs(state).items()} == dict.fromkeys(
        STEPS, "Completed"
    )
    assert [job.reused for job in result.jobs] == [True, False, False, True]
    assert result.champion == first.challenger
    runs = {run.info.run_name: run for run in project.runs()}
    assert len(runs) == len(project.jobs()) + 20
    for trial in result.trials:
        run = runs[trial.name]
        assert run.info.status == "FINISHED"
        assert run.data.tags["mlflow.parentRunId"] == runs[result.jobs[1].name].info.run_id
        assert run.data.metrics["roc_auc"] == trial.score
        assert run.data.params["max_depth"] == str(trial.inputs["max_depth"])
    # By log loss, since two different models can tie on a rank statistic.
    assert len({runs[trial.name].data.metrics["log_loss"] for trial in result.trials}) == 20


@pytest.mark.slow
def test_model_loads_with_only_its_own_requirements(project, tmp_path):
    frame = customers().astype({"visits": object})
    frame.loc[:4, "visits"] = " "
    project.write_data(frame)
    model = project.run().model.path
    uv, python = find_uv_bin(), tmp_path / "bare/bin/python"
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, tmp_path / "bare"], check=True)
    # At the versions that the set-up has installed, which uv's cache already holds.
    wanted = ["--requirement", model / "requirements.txt", "--constraint", ROOT / "constraints.txt"]
    subprocess.run([uv, "pip", "install", "-q", "--python", python, *wanted], check=True)
    program = """
import importlib.util, sys, mlflow.pyfunc, pandas
assert importlib.util.find_spec("retrainer") is None
rows = pandas.read_csv(sys.argv[2])
rows.loc[0, "plan"] = "never seen"
print(*mlflow.pyfunc.load_model(sys.argv[1]).predict(rows))
"""
    output = subprocess.check_output(
        [python, "-c", program, model, project.data_file], cwd=tmp_path, text=True
    )
    assert (pd.Series(output.split()) == frame["churn"]).mean() > 0.85


def test_only_what_changed_is_paid_for_and_only_a_better_model_is_registered(project):
    project.write_script(threshold=0.5)
    state = retrain(project.spec_file, return_state=True)
    assert {name: run.state.name for name, run in task_runs(state).items()} == dict.fromkeys(
        STEPS, "Completed"
    )
    first = state.result()
    assert (first.outcome, first.metric, first.champion) == ("promoted", "balanced_accuracy", None)
    assert "no probabilities" in " ".join(first.details)

    jobs = project.jobs()
    again = project.run("tags.team=ml")
    assert (again.outcome, again.model) == ("unchanged", first.model)
    assert all(job.reused for job in again.jobs)
    assert project.jobs() == jobs
    assert make_plan(project.workspace, project.spec()).max_new_jobs == 0

    worse = "train.inputs.threshold=1.5"
    planned = make_plan(project.workspace, project.spec(worse))
    kept = project.run(worse)
    assert (kept.outcome, kept.model.version) == ("kept", 1)
    assert "input threshold changed from 0.5 to 1.5" in kept.changes
    assert kept.challenger < kept.champion == first.challenger
    assert (planned.steps[3].name, planned.steps[3].why) == (kept.jobs[0].name, kept.changes[0])
    assert planned.max_new_jobs == sum(not job.reused for job in kept.jobs) == 2
    assert project.run(worse).outcome == "unchanged"

    # A changed `promote` judges again without retraining.
    assert project.run(worse, "promote.min_improvement=0.1").outcome == "kept"
    forced_in = project.run(worse, "promote.when=always")
    assert (forced_in.outcome, forced_in.model.version) == ("promoted", 2)
    assert all(job.reused for job in forced_in.jobs)
    assert int(project.mlflow.get_model_version_by_alias("churn", "champion").version) == 2

    # Version 1 is better, but a model that was registered once is not promoted again.
    assert (project.run().outcome, len(project.versions())) == ("unchanged", 2)
    (project.folder / "src/new.py").touch()
    assert make_plan(project.workspace, project.spec(worse)).steps[3].why == "the code changed ('new.py')"
    (project.folder / "src/new.py").unlink()
    forced = project.run(force=True)
    assert (forced.outcome, forced.jobs[0].name) == ("promoted", first.jobs[0].name[:-1] + "2")


def test_the_version_names_the_winning_trial_and_predicts_as_it_did(project):
    project.write_script(
        "log('fit', -abs(threshold - 0.1)); save(output, threshold)", threshold=3, sweep=grid(-1, 0.1, 1, 2)
    )
    result = project.run()
    winner = result.trials[1]
    assert [trial.best for trial in result.trials] == [False, True, False, False]

    version = project.mlflow.get_model_version("churn", "1")
    assert (
        project.mlflow.get_run(version.run_id).info.run_name
        == winner.name
        == version.tags["retrainer.source"]
    )
    assert version.tags["retrainer.inputs"] == '{"threshold": 0.1}'
    assert version.tags["retrainer.data_version"] == result.data.version
    assert version.tags["retrainer.code"] == project.jobs("sweep")[0].code
    assert "scikit-learn" in version.tags["retrainer.packages"]
    assert float(version.tags["retrainer.holdout.balanced_accuracy"]) == result.challenger
    program = """
import mlflow, pandas
model = mlflow.pyfunc.load_model("models:/churn@champion")
print(*model.predict(pandas.DataFrame({"usage": [0.09, 0.11]})))
"""
    store = {"MLFLOW_TRACKING_URI": project.mlflow.tracking_uri}
    assert subprocess.check_output([sys.executable, "-c", program], env=os.environ | store).split() == [
        b"no",
        b"yes",
    ]


def test_a_broken_script_costs_one_job_and_a_failure_is_not_retried(project):
    project.write_script("sys.exit('the cause')", sweep=grid(1, 2, 3))
    state = retrain(project.spec_file, return_state=True)
    with pytest.raises(JobError, match="exited with code 1") as failure:
        state.result()
    assert failure.value.log == "the cause"
    assert task_runs(state)["submit-training"].run_count == 1
    assert [(job.step, job.status) for job in project.jobs()] == [("train", "failed")]
    assert [run.info.status for run in project.runs()] == ["FAILED"]


@pytest.mark.parametrize(
    ("trial", "cause", "log"),
    [
        ("sys.exit('the cause')", "every trial failed", "the cause"),
        ("pass", "no trial both reported", "no finite fit"),
    ],
)
def test_a_sweep_with_no_usable_trial_fails_and_registers_nothing(project, trial, cause, log):
    project.write_script(f"save(output, 0)\nif is_trial: {trial}\nelse: log('fit', 1)", sweep=grid(1, 2))
    with pytest.raises(JobError, match=cause) as failure:
        project.run()
    assert log in failure.value.log
    assert project.versions() == []


def test_a_model_that_answers_in_other_labels_is_not_registered(project):
    project.write_data(customers().replace({"churn": {"yes": "left", "no": "stayed"}}))
    project.write_script()
    with pytest.raises(JobError, match="answers 'no', 'yes', but the target holds 'left', 'stayed'"):
        project.run()
    assert project.versions() == []


def test_a_misspelt_objective_is_refused_before_any_trial(project):
    project.write_script("log('fitness', 1); save(output, 0)", sweep=grid(1, 2))
    with pytest.raises(UsageError, match="logged only 'fitness'"):
        project.run()
    assert project.jobs("sweep") == []


def test_an_autologging_script_gives_one_run_and_its_model_is_found(project):
    project.write_script(
        """
        import mlflow, pandas
        from sklearn.linear_model import LogisticRegression
        mlflow.set_experiment("my own name")
        mlflow.sklearn.autolog(log_models=False, log_datasets=False, log_post_training_metrics=False)
        rows = pandas.read_csv(data)
        model = LogisticRegression().fit(rows[["visits", "usage"]], rows["churn"])
        mlflow.log_metric("rows", len(rows))
        mlflow.log_param("threshold", threshold)
        mlflow.sklearn.log_model(model, name="model", pip_requirements=["scikit-learn"])
        """
    )
    result = project.run()
    assert (result.outcome, result.metric) == ("promoted", "roc_auc")
    assert result.challenger > 0.9
    assert (
        len(project.mlflow.search_runs([each.experiment_id for each in project.mlflow.search_experiments()]))
        == 2
    )
    metrics = project.jobs("train")[0].metrics
    assert metrics["rows"] == result.data.train_rows
    assert "training_score" in metrics


@pytest.mark.soak
def test_a_changed_split_is_incomparable_and_an_added_column_is_not(project):
    project.write_script(threshold=1)
    project.run()
    project.write_data(customers().assign(extra=range(300)))
    assert project.run("train.inputs.threshold=0").outcome == "promoted"
    result = project.run("split.key=extra")
    assert (result.outcome, result.model.version, result.champion) == ("incomparable", 2, None)
    assert "retrainer model promote churn-train-" in result.details[-1]


def test_gc_frees_losers_and_keeps_what_versions_and_the_next_run_need(project, cli):
    project.write_script(
        "log('fit', -abs(threshold)); save(output, threshold)", threshold=3, sweep=grid(0, 1)
    )
    first = project.run()
    for seed in (1, 2):
        project.write_data(customers(seed=seed))
        assert project.run("sweep=null").outcome == "kept"

    before = sorted(project.home.rglob("*"))
    foreseen = collect(project.workspace, dry_run=True)
    assert sorted(project.home.rglob("*")) == before
    removed = collect(project.workspace, dry_run=False)
    assert removed == foreseen
    assert {garbage.kind for garbage in removed} == {"trial output", "job output", "data version", "dataset"}
    assert not any(garbage.path.exists() for garbage in removed)
    assert collect(project.workspace, dry_run=False) == []

    assert pd.read_csv(project.home / "data" / first.data.version / "data.csv").equals(customers())
    assert (project.home / "code" / project.versions()[0].lineage.code / "train.py").exists()
    assert project.run("sweep=null").outcome == "unchanged"
    project.write_data(customers(seed=1))
    assert "gc removed" in make_plan(project.workspace, project.spec("sweep=null")).steps[3].why

    moved = project.folder.rename(project.folder.with_name("moved"))
    code, output, _ = cli("predict", moved / "data.csv", "--spec", moved / "retrainer.yaml")
    assert (code, len(output.splitlines())) == (0, 301)
    uri = f"sqlite:///{moved}/.retrainer/mlflow.db"
    assert mlflow.MlflowClient(uri, uri).get_model_version("churn", "1").source.startswith(moved.as_uri())


def test_tasks_work_in_a_flow_of_your_own(project):
    @flow
    def only_prepare(spec):
        return tasks.register_data.submit(tasks.connect(spec), spec).result()

    assert only_prepare(project.spec()).rows == 300
    assert project.jobs() == []
