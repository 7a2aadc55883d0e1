"""Data from a database or a lake, and the user's own code, through whole runs on each workspace."""

import json
import subprocess
import sys
import textwrap

import pandas as pd
import pytest
from deltalake import write_deltalake

import retrainer
from retrainer.core.base.events import listening
from retrainer.core.errors import JobError, UsageError
from tests.postgres import PASSWORD, execute
from tests.project import azure_in_soak, customers, grid

pytestmark = [pytest.mark.usefixtures("prefect_server", "warm_jobs")]
SQL = {"sql": {"url": "env:WAREHOUSE_URL", "query": "select * from customers"}, "target": "churn"}
LINEAR = {"inputs": {"model": "linear"}}


def predicted(project, cli, *words):
    code, output, errors = cli("predict", *words, "--spec", project.spec_file, "--json")
    assert code == 0, errors
    return pd.DataFrame(json.loads(output))


@pytest.mark.slow
def test_a_query_s_rows_train_once_in_any_order_and_its_password_is_stored_nowhere(anywhere, warehouse, cli):
    anywhere.write_script("print(os.environ); save(output, threshold)", data=SQL)

    first = anywhere.run()
    again = anywhere.run("data.sql.query=select * from customers order by usage")

    assert (first.outcome, first.data.rows, again.outcome) == ("promoted", 300, "unchanged")
    assert "MLFLOW_RUN_ID" in (log := anywhere.workspace.jobs.logs(first.jobs[0].name)[0])
    files = [
        file for file in anywhere.home.rglob("*") if file.is_file() and PASSWORD.encode() in file.read_bytes()
    ]
    assert (PASSWORD in log, files) == (False, [])
    for command, said in {
        "plan": "it has completed",
        "inspect": "300 rows",
        "doctor": "classification",
    }.items():
        assert said in cli(command, "--spec", anywhere.spec_file)[1]


@pytest.mark.slow
def test_a_url_from_a_block_and_a_connection_that_drops_once(project, warehouse):
    from prefect.blocks.system import Secret

    Secret(value=warehouse).save("warehouse", overwrite=True)
    execute(warehouse, "create sequence seen")
    stays = "case when (select is_called from seen) then true else pg_terminate_backend(pg_backend_pid()) end"
    execute(warehouse, f"create view dropping as select * from customers where {stays}")
    project.write_script(data=SQL | {"sql": {"url": "block:warehouse", "query": "select * from dropping"}})

    def mend(event):
        if "broke off" in getattr(event, "detail", ""):
            execute(warehouse, "select nextval('seen')")

    with listening(mend):
        result = project.run()

    assert (result.outcome, result.data.rows) == ("promoted", 300)
    assert execute(warehouse, "select is_called from seen") == [(True,)]


@pytest.mark.slow
def test_a_delta_table_trains_on_its_live_rows_and_is_scored(anywhere, cli):
    table, rows = anywhere.folder / "table", customers()
    write_deltalake(table, customers(seed=1), partition_by=["plan"])
    write_deltalake(table, rows, partition_by=["plan"], mode="overwrite")
    anywhere.write_script(data={"path": "table", "target": "churn"})

    result = anywhere.run()
    answers = predicted(anywhere, cli, table, "--keep", "usage", "--keep", "plan")

    assert (result.data.rows, result.data.version[:7], len(answers)) == (300, "delta1-", 300)
    assert ((answers.usage.astype(float) > 0) == (answers.prediction == "yes")).all()
    assert set(answers.plan) == set(rows.plan)


@pytest.mark.slow
def test_a_feature_function_is_checked_before_training_and_travels_with_the_model(anywhere, cli):
    rows = customers(600).assign(
        churn=lambda rows: (rows.usage * (rows.visits - 15) > 0).map({True: "yes", False: "no"})
    )
    anywhere.write_data(rows)
    anywhere.write_spec(
        data={"path": "data.csv", "target": "churn", "features": "features.py:add"}, train=LINEAR
    )
    (anywhere.folder / "features.py").write_text(
        "from helpers import centre\ndef add(df): return df.assign(x=df.usage * centre(df.visits))"
    )
    (helpers := anywhere.folder / "helpers.py").write_text(
        "def centre(column): return column - column.mean()"
    )

    with pytest.raises(UsageError, match="makes 'x' depend on the other rows"):
        anywhere.run()
    assert [job.step for job in anywhere.jobs()] == ["features"]

    helpers.write_text("def centre(column): return column - 15")
    assert anywhere.run().challenger > 0.98
    helpers.unlink()
    assert (predicted(anywhere, cli, anywhere.data_file).prediction == rows.churn).mean() > 0.9


SCRIPT = """
import sys, mlflow, pandas as pd, xgboost
from wrapper import Wrapped
X = pd.read_csv(sys.argv[1])
y = X.pop("churn") == "no"
booster = xgboost.train({"objective": "binary:logistic", "nthread": 1}, xgboost.DMatrix(X[["usage"]], y), 10)
mlflow.pyfunc.save_model(sys.argv[2], python_model=Wrapped(booster), pip_requirements=["xgboost"])
"""
WRAPPER = """
import mlflow, xgboost
class Wrapped(mlflow.pyfunc.PythonModel):
    def __init__(self, booster): self.booster = booster
    def predict(self, context, model_input):
        return self.booster.predict(xgboost.DMatrix(model_input[["usage"]]))
"""


@pytest.mark.slow
@azure_in_soak
def test_a_model_of_a_module_beside_the_script_that_gives_probabilities_is_promoted_and_loads(anywhere, cli):
    anywhere.write_script()
    for name, text in {"train.py": SCRIPT, "wrapper.py": WRAPPER}.items():
        (anywhere.folder / "src" / name).write_text(text)

    result = anywhere.run()

    assert (result.outcome, result.metric, result.challenger > 0.85) == ("promoted", "roc_auc", True)
    answers = predicted(anywhere, cli, anywhere.data_file)
    assert (answers.prediction == customers().churn).mean() > 0.85
    plain = "import sys, mlflow, pandas as pd; "
    plain += "print(mlflow.pyfunc.load_model(sys.argv[1]).predict(pd.read_csv('data.csv'))[0])"
    model = anywhere.workspace.models.fetch(anywhere.versions()[-1])
    found = subprocess.check_output([sys.executable, "-c", plain, model], cwd=anywhere.folder)
    assert float(found) == pytest.approx(answers.probability_no[0])


def test_a_model_that_cannot_be_scored_fails_before_any_trial(project):
    body = """
    log("fit", 1)
    save(output, threshold)
    pathlib.Path(output, "code/rule.py").write_text("import absent_package")
    """
    project.write_script(body, sweep=grid(0, 1))

    with pytest.raises(JobError, match=r"No module named 'absent_package'\. Declare that package"):
        project.run()

    assert [job.step for job in project.jobs()] == ["train", "score"]


@pytest.mark.slow
def test_a_job_built_with_the_sdk_runs_once_and_so_does_its_sweep(anywhere, monkeypatch):
    from azure.ai.ml import Input, Output, command
    from azure.ai.ml.entities import Environment
    from azure.ai.ml.sweep import Choice

    body = """
    assert sys.argv[4] == "True" and open(data).readline().startswith("usage")
    log("fit", -abs(threshold))
    save(output, threshold)
    """
    anywhere.write_script(textwrap.dedent(body))
    monkeypatch.chdir(anywhere.folder)
    job = command(
        code="./src",
        command="python train.py ${{inputs.data}} ${{outputs.model}} ${{inputs.threshold}} ${{inputs.flag}}",
        inputs={"data": Input(type="uri_file", path="data.csv"), "threshold": 3, "flag": True, "idle": 1},
        outputs={"model": Output(type="mlflow_model")},
        environment=Environment(image="mcr.microsoft.com/azureml/openmpi5.0-ubuntu24.04"),
        experiment_name="churn",
    )
    sweep = job(threshold=Choice([2, 1]), idle=Choice([5])).sweep(
        primary_metric="fit", goal="Maximize", sampling_algorithm="grid", max_total_trials=2
    )

    with pytest.warns(UserWarning, match="searches idle, but the command never passes it"):
        first, again, swept = retrainer.submit(job), retrainer.submit(job), retrainer.submit(sweep)

    assert (first.status, first.metrics, first.reused, "model" in first.outputs) == (
        "completed",
        {"fit": -3},
        False,
        True,
    )
    assert (again.name, again.reused) == (first.name, True)
    assert (swept.metrics, len(swept.trials)) == ({"fit": -1}, 2)
    assert [each.step for each in anywhere.workspace.jobs.list()] == ["job", "job"]
    with pytest.raises(UsageError, match="was given a str"):
        retrainer.submit("job.yml")
