"""Forecasts, through whole runs on each workspace."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from retrainer.core.errors import RowsStoppedError, UsageError
from retrainer.flows import retrain
from tests.contract.test_own_data_and_code import predicted
from tests.endpoints import Client
from tests.project import azure_in_soak
from tests.series import DATA, FORECASTING, KNOWN, sales

pytestmark = [pytest.mark.usefixtures("prefect_server", "warm_jobs")]
PLAIN = """
import sys, mlflow, pandas as pd
sys.modules["retrainer"] = None
rows = pd.DataFrame({"shop": ["s1"], "month": ["2023-01-01"]})
print(mlflow.pyfunc.load_model(sys.argv[1]).predict(rows).to_json())
"""


def start(project, rows, forecasting=FORECASTING, **sections):
    project.write_data(rows)
    project.write_spec(data=DATA, forecasting=forecasting, **sections)
    return project.run()


def records(rows):
    return {"dataframe_records": json.loads(rows.to_json(orient="records"))}


def test_a_forecast_is_served_and_follows_the_newest_values_and_meets_them_later(anywhere, cli):
    with pytest.raises(UsageError, match="'promo' should be known for the next 3 months"):
        start(anywhere, sales(), KNOWN)
    assert anywhere.jobs() == []

    result = start(anywhere, sales(future=3), KNOWN, deploy={"online": True}, monitor={"period": "month"})

    assert (result.outcome, result.metric, result.rival) == ("promoted", "mase", "seasonal naive")
    assert result.challenger < 0.5 * result.baseline
    assert result.report.read_text().count('alt="shop s') == 4
    truth = sales(51).query("month > '2023'")
    ahead = predicted(anywhere, cli)
    assert list(ahead) == ["shop", "month", "prediction", "lower", "upper"]
    assert ahead[["shop", "month"]].to_numpy().tolist() == truth[["shop", "month"]].to_numpy().tolist()
    client, asked = Client(anywhere, cli), truth[["shop", "month", "promo"]]
    assert client.post(records(asked)).json()["predictions"] == pytest.approx(list(ahead.prediction))
    later = sales(51, future=3).query("month > '2023'")
    refused = client.post(records(later.tail(1)))
    assert (refused.status_code in (400, 424), "beyond the horizon of 3 months" in refused.text) == (
        True,
        True,
    )

    anywhere.write_data(sales(51, future=3))
    ahead = predicted(anywhere, cli)

    assert set(ahead.month) == {"2023-04-01", "2023-05-01", "2023-06-01"}
    sent = client.post(records(later) | {"params": {"interval": True}}).json()["predictions"]
    np.testing.assert_allclose(pd.DataFrame(sent), ahead[["prediction", "lower", "upper"]])
    code, output, errors = cli("monitor", "--json", "--spec", anywhere.spec_file)
    assert code == 0, errors
    periods = json.loads(output)["periods"]
    assert [each["labelled_rows"] for each in periods] == [12, 12, 12, 0, 0, 0]
    assert all(each["metric"] == "mase" and each["score"] < each["chance"] for each in periods[:3])


@pytest.mark.slow
@azure_in_soak
def test_bad_rows_stop_a_run_and_its_forecast_and_a_retrain_faces_the_champion_from_the_same_date(
    anywhere, cli
):
    start(anywhere, sales(), deploy={"batch": {"output": "out"}})
    assert anywhere.run().outcome == "unchanged"
    rows = sales(50)
    anywhere.write_data(rows.assign(sales=rows.sales.mask((rows.shop == "s2") & (rows.month > "2023"), 0)))
    with pytest.raises(RowsStoppedError, match="shop s2 reports 0 from 2023-01-01") as stop:
        anywhere.run()
    assert stop.value.job in cli("predict", "--spec", anywhere.spec_file)[2]

    second = retrain(anywhere.spec_file, accept_rows=stop.value.job)

    assert (second.rival, second.comparisons[0].rows) == ("version 1 before its refit", 108)
    assert f"and {second.baseline:.3g}" in second.reason
    pd.DataFrame({"month": ["2023-04-01", "2023-03-01"], "shop": ["s5", "s1"]}).to_csv(
        asked := anywhere.folder / "asked.csv", index=False
    )
    whole = predicted(anywhere, cli, "--batch").set_index(["shop", "month"])
    some = predicted(anywhere, cli, asked).set_index(["shop", "month"])
    assert (len(whole), list(some.index)) == (36, [("s5", "2023-04-01"), ("s1", "2023-03-01")])
    np.testing.assert_allclose(whole.loc[some.index], some)
    assert predicted(anywhere, cli, "--version", 1).month.min() == "2023-03-01"

    anywhere.write_spec(data=DATA, forecasting=FORECASTING, train={"inputs": {"model": "theta"}})
    assert anywhere.run().outcome == "kept"
    job = anywhere.jobs("train")[-1]
    assert cli("model", "promote", job.name, "--spec", anywhere.spec_file)[0] == 0
    assert anywhere.versions()[-1].lineage.refit_of == job.name


@pytest.mark.slow
def test_seasonal_naive_is_served_if_nothing_beats_it_until_something_does(project, cli):
    rows = sales()
    walks = np.random.RandomState(0).rand(12, 1, 12) * 100 + np.random.RandomState(1).randn(12, 4, 12).cumsum(
        1
    )
    pattern = rows.assign(sales=10 + walks.ravel())

    first = start(project, pattern, train={"inputs": {"model": "theta"}})

    assert (first.outcome, first.challenger) == ("promoted", first.baseline)
    assert "so seasonal naive is served" in first.reason
    assert list(predicted(project, cli).prediction[:3]) == pytest.approx(list(pattern.sales[36:39]))
    again = project.run()
    assert (again.outcome, all(each.reused for each in again.jobs)) == ("unchanged", True)
    project.write_data(rows)
    second = project.run("data.checks.new_labels=ignore")
    assert (second.outcome, second.challenger < second.champion == second.baseline) == ("promoted", True)


@pytest.mark.slow
def test_the_pytorch_trainer_carries_chronos_in_a_model_that_loads_alone(project, cli, chronos_model):
    train = {"trainer": "pytorch", "inputs": {"model_name": str(chronos_model)}}

    result = start(project, sales(), train=train, promote={"when": "always"})

    assert list(result.model.path.glob("code/retrainer_weights_*/model.safetensors"))
    alone = subprocess.run([sys.executable, "-c", PLAIN, result.model.path], capture_output=True, check=True)
    expected = predicted(project, cli).query("shop == 's1'").prediction.iloc[0]
    assert json.loads(alone.stdout)["prediction"]["0"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_a_backtest_shows_seasonal_naive_and_needs_no_future_rows(project, cli):
    project.write_data(sales())
    project.write_spec(data=DATA, forecasting=KNOWN, train={"inputs": {"model": "gradient_boosting"}})

    code, output, errors = cli("backtest", "--periods", 1, "--json", "--spec", project.spec_file)

    assert code == 0, errors
    found = json.loads(output)
    assert [each["rows"] for each in found["periods"]] == [36]
    assert found["policies"]["spec"] == found["policies"]["always"] < found["policies"]["seasonal_naive"]


@pytest.mark.slow
def test_series_in_a_datastore_are_forecast_from_their_newest_values(cloud, azure, cli):
    def upload(rows):
        (folder := cloud.folder / "lake").mkdir(exist_ok=True)
        rows.to_csv(folder / "sales.csv", index=False)
        azure.storage.put_folder(azure.container("lake"), "series", folder)

    upload(sales())
    data = DATA | {"path": "azureml://datastores/lake/paths/series/sales.csv"}
    cloud.write_spec(data=data, forecasting=FORECASTING, deploy={"batch": True})
    assert cloud.run().outcome == "promoted"
    upload(sales(49))
    assert predicted(cloud, cli, "--batch").month.min() == "2023-02-01"
