"""A pipeline as a spec's training step, through whole runs on each workspace."""

import json
import subprocess
import sys

import pandas as pd
import pytest

from retrainer.core.errors import JobError, UsageError
from retrainer.flows import retrain
from tests.contract.test_own_data_and_code import predicted
from tests.contract.test_training_again import again
from tests.endpoints import Client
from tests.project import azure_in_soak, customers, eventually, task_runs
from tests.training_pipelines import steps, write_pipeline, write_script

pytestmark = [pytest.mark.usefixtures("prefect_server", "warm_jobs")]
RULE = (customers().usage > 0).map({True: "yes", False: "no"})


def reused(result, project, step="train"):
    (name,) = [job.name for job in result.jobs if job.step == step]
    found = project.workspace.jobs.get(name).steps
    return {each.name: each.reused for each in found if not each.name.startswith("retrainer_")}


def noting(file):
    """A line for a step's script, which notes each start in a training job."""
    return f"""
    if "MLFLOW_RUN_ID" in os.environ:
        with open({str(file)!r}, "a") as noted:
            print(os.getpid(), file=noted)
    """


def test_a_run_that_is_killed_in_mid_pipeline_goes_on_to_a_model_that_takes_raw_rows(anywhere, cli):
    scaled, fitted, go = (anywhere.folder / name for name in ("scaled", "fitted", "go"))
    wait = f"while not os.path.exists({str(go)!r}): time.sleep(0.05)"
    write_pipeline(anywhere, scale=noting(scaled), fit=noting(fitted) + wait)

    process = anywhere.start("run")
    eventually(lambda: fitted.exists() or process.poll() is not None)
    assert process.poll() is None, process.communicate()
    process.kill()
    process.wait()
    go.touch()
    result = anywhere.run()

    assert (result.outcome, result.challenger > 0.85) == ("promoted", True)
    assert [len(each.read_text().split()) for each in (scaled, fitted)] == [1, 1]
    (job,) = anywhere.jobs("train")
    assert anywhere.workspace.jobs.get(job.name).metrics["rows"] == result.data.train_rows < 300
    assert predicted(anywhere, cli, anywhere.data_file).prediction.equals(RULE.rename("prediction"))


@pytest.mark.slow
def test_an_edit_runs_only_its_step_and_plan_says_so_first(anywhere, cli):
    write_pipeline(anywhere, train={"inputs": {"threshold": 60}}, deploy={"batch": True})
    assert reused(anywhere.run(), anywhere) == {"scale": False, "fit": False}
    assert anywhere.run().outcome == "unchanged"

    write_pipeline(anywhere, deploy={"batch": True})
    plan = json.loads(cli("plan", "--spec", anywhere.spec_file, "--json")[1])
    result = anywhere.run()

    planned = {each["step"]: each["action"] for each in plan["steps"]}
    # Only Azure knows what it will reuse, so there every step is counted.
    assert planned["train: scale"] == ("reuse" if anywhere.kind == "local" else "create")
    assert planned["train: fit"] == "create"
    assert (result.outcome, reused(result, anywhere)) == ("promoted", {"scale": True, "fit": False})
    assert list(predicted(anywhere, cli, anywhere.data_file, "--batch").prediction) == list(RULE)
    plain = "import sys, mlflow, pandas as pd; "
    plain += "print(*mlflow.pyfunc.load_model(sys.argv[1]).predict(pd.read_csv('data.csv')))"
    model = anywhere.workspace.models.fetch(anywhere.versions()[-1])
    found = subprocess.check_output([sys.executable, "-c", plain, model], cwd=anywhere.folder, text=True)
    assert found.split() == list(RULE)


@pytest.mark.slow
@azure_in_soak
def test_a_code_stays_text_in_a_batch_in_which_all_are_digits(anywhere, cli):
    rows = customers().assign(
        code=lambda rows: rows.churn.map({"yes": "007", "no": "012"}).mask(rows.visits > 20, "A1")
    )
    anywhere.write_data(rows)
    write_pipeline(anywhere)
    script = (anywhere.folder / "fit/main.py").read_text()
    write_script(anywhere, "fit", script.replace("rows['load'] > {threshold}", "rows['code'] == '007'"))
    assert anywhere.run("data.checks.leaks=ignore").outcome == "promoted"
    (digits := rows[rows.code != "A1"]).to_csv(file := anywhere.folder / "new.csv", index=False)

    assert list(predicted(anywhere, cli, file).prediction) == list(digits.churn)


@pytest.mark.slow
@azure_in_soak
def test_the_winner_of_a_sweep_step_is_refitted_on_every_row(anywhere):
    fit = steps()["fit"]
    declared = {"rows": {"type": "uri_folder"}, "threshold": {"type": "number"}}
    sweep = {
        "type": "sweep",
        "trial": fit | {"inputs": declared},
        "inputs": {"rows": fit["inputs"]["rows"]},
        "outputs": fit["outputs"],
        "sampling_algorithm": "grid",
        "search_space": {"threshold": {"type": "choice", "values": [30, 50]}},
        "objective": {"primary_metric": "fit", "goal": "maximize"},
        "limits": {"max_total_trials": 2},
    }
    anywhere.write_data(customers().assign(day=pd.date_range("2025-01-01", periods=300)))
    said, counted = "it's $HOME", anywhere.folder / "counted"
    write_pipeline(
        anywhere,
        {"fit": sweep},
        scale=f"""
        assert source.name == "train.csv"
        if "MLFLOW_RUN_ID" in os.environ:
            open({str(counted)!r}, "w").write(str(len(rows)))
        """,
        fit=f"assert os.environ['SAID'] == {said!r}",
        train={"environment_variables": {"SAID": said}},
    )

    result = anywhere.run()

    assert (result.outcome, result.challenger > 0.85) == ("promoted", True)
    (refit,) = anywhere.jobs("refit")
    assert (anywhere.versions()[0].lineage.source, counted.read_text()) == (refit.name, "300")


@pytest.mark.slow
def test_a_step_that_registers_is_left_out_and_a_failure_names_its_step(anywhere):
    write_script(anywhere, "register", "import mlflow\nmlflow.register_model('model', 'churn')")
    register = {
        "code": "register",
        "command": "python main.py ${{inputs.model}}",
        "inputs": {"model": "${{parent.jobs.fit.outputs.model}}"},
    }
    write_pipeline(anywhere, {"register": register}, fit="assert threshold == 50, 'too high'")

    with pytest.raises(JobError, match=r"(?s)step fit failed.*too high"):
        anywhere.run("train.inputs.threshold=99")
    result = anywhere.run()

    assert reused(result, anywhere) == {"scale": True, "fit": False}
    assert [each.lineage.source for each in anywhere.versions()] == [result.source]


@pytest.mark.slow
@azure_in_soak
def test_prepare_steps_that_drop_rows_are_refused_before_training(anywhere):
    write_pipeline(anywhere, scale="rows = [row for row in rows if row['load'] > 30]")

    with pytest.raises(UsageError, match="must keep them all"):
        anywhere.run()

    assert [job.step for job in anywhere.jobs()] == ["features"]


@pytest.mark.slow
@azure_in_soak
def test_a_pipeline_whose_model_takes_raw_rows_is_served_online(anywhere, cli):
    write_pipeline(anywhere, train={"prepare": [], "inputs": {"threshold": 0}}, deploy={"online": True})
    script = (anywhere.folder / "fit/main.py").read_text()
    write_script(anywhere, "fit", script.replace("rows['load']", "rows['usage']"))

    assert anywhere.run().outcome == "promoted"
    rows = customers().drop(columns="churn").to_dict("records")
    assert Client(anywhere, cli).post({"dataframe_records": rows}).json()["predictions"] == list(RULE)


@pytest.mark.slow
def test_prefect_shows_the_steps_as_a_graph_and_one_that_is_lost_is_tried_again(project):
    fitted = project.folder / "fitted"
    lost = f"""
    import psutil
    if len(open({str(fitted)!r}).readlines()) == 1:
        folder = os.path.dirname(os.getcwd())
        next(each for each in psutil.process_iter(["cwd"]) if each.info["cwd"] == folder).kill()
        os._exit(1)
    """
    write_pipeline(project, fit=noting(fitted) + lost)

    state = retrain(project.spec_file, return_state=True)

    assert state.result().outcome == "promoted"
    runs = eventually(lambda: (found := task_runs(state)).get("fit") and found["fit"].end_time and found)
    assert [(runs[name].state_name, runs[name].run_count) for name in ("scale", "fit")] == [
        ("Completed", 1),
        ("Completed", 2),
    ]
    assert [each.id for each in runs["fit"].task_inputs["wait_for"]] == [runs["scale"].id]


@pytest.mark.slow
@azure_in_soak
def test_a_version_of_a_pipeline_trains_again_to_the_same_model(anywhere, cli, monkeypatch):
    write_pipeline(anywhere)

    first, second = again(anywhere, cli, monkeypatch, anywhere.run().report)

    assert first.equals(second)
