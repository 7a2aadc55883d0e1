"""Reasons and bounds beside each answer."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest

from retrainer.programs.scoring.explanations import explanations, typical_values
from retrainer.programs.scoring.intervals import bounds, calibrate
from tests.endpoints import Client
from tests.project import customers
from tests.trainers import trainer_in


def houses(rows, seed=0):
    """The price comes from the size, the town and the age. Its noise grows with it."""
    random = np.random.default_rng(seed)
    found = pd.DataFrame(random.normal(size=(rows, 5)).round(3), columns=["size", "2020", "a", "b", "c"])
    found["town"] = random.choice(["Bath", "Hull"], rows)
    level = 0.5 * found["size"] - 0.5 * found["2020"] + 0.8 * (found.town == "Bath")
    return found.assign(price=np.exp(5 + level + random.normal(0, 0.2, rows)).round(2))


def test_effects_are_exact_for_sums_and_shared_for_products_whatever_rows_are_beside():
    rows = houses(300).drop(columns="price")
    typical = typical_values(rows, (), ())

    def answer(given):
        return pd.DataFrame(
            {"prediction": 4 * given["size"] - 3 * (given.town == "Hull") + given.a * given.b}
        )

    asked = rows[:2].assign(size=[2, 0], town=["Hull", "Bath"], a=[1, 3], b=[0, 3])
    found = explanations(answer, asked, answer(asked), typical)

    assert [found.reason_1[0], found.reason_2[0]] == ["size", "town"]
    assert found.effect_1[0] == pytest.approx(4 * (2 - np.mean(typical["size"])), rel=1e-3)
    assert found.effect_2[0] == pytest.approx(-3 * typical["town"].count("Bath") / 8)
    assert {found.reason_1[1], found.reason_2[1]} == {"a", "b"}
    assert [found.effect_1[1], found.effect_2[1]] == pytest.approx([4.5, 4.5], abs=0.6)
    pd.testing.assert_frame_equal(explanations(answer, asked[1:], answer(asked[1:]), typical), found[1:])


def test_no_rare_text_is_kept_as_typical():
    names = [f"person {each}" for each in range(100)]
    rows = pd.DataFrame({"name": names, "note": names, "plan": ["pro"] * 98 + ["only mine", None]})

    assert typical_values(rows, (), ["note"]) == {"note": [None] * 8, "plan": ["pro"] * 8}


@pytest.mark.parametrize("rows", [60, 400, 4000])
def test_bounds_cover_four_fifths_of_fresh_rows_at_every_level(rows):
    random, covered = np.random.default_rng(rows), []
    for _ in range(30):
        predicted = np.exp(random.normal(size=rows + 2000))
        truth = predicted * np.exp(random.normal(0, 0.4, len(predicted)))
        found = bounds(calibrate(truth[:rows], predicted[:rows]), predicted[rows:])
        covered.append((found["lower"] <= truth[rows:]) & (truth[rows:] <= found["upper"]))
        assert found["lower"].min() >= 0

    assert np.mean(covered) == pytest.approx(0.8, abs=0.03)
    if rows > 1000:
        assert covered[-1][predicted[rows:] > 1].mean() == pytest.approx(0.8, abs=0.05)


@pytest.mark.usefixtures("prefect_server", "warm_jobs")
def test_a_file_and_a_request_get_the_same_reasons_and_bounds(project, cli):
    project.write_data(houses(2500))
    project.write_spec(
        data={"path": "data.csv", "target": "price"},
        deploy={"online": True},
        train={"inputs": {"max_iter": 60}},
    )
    project.run()
    fresh, file = houses(1000, seed=1), project.folder / "new.csv"
    fresh.drop(columns="price").to_csv(file, index=False)

    code, output, errors = cli(
        "predict", file, "--spec", project.spec_file, "--explain", "--interval", "--json"
    )

    assert code == 0, errors
    found = pd.DataFrame(json.loads(output))
    assert 0.75 < fresh.price.between(found.lower, found.upper).mean() < 0.85
    assert found.reason_1.isin(["size", "2020", "town"]).all()
    assert found[["reason_2", "reason_3"]].stack().isin(["size", "2020", "town"]).mean() > 0.9
    body = {"dataframe_records": fresh[:3].to_dict("records"), "params": {"explain": True, "interval": True}}
    client = Client(project, cli)
    pd.testing.assert_frame_equal(pd.DataFrame(client.post(body).json()["predictions"]), found[:3])
    refused = client.post(body | {"dataframe_records": fresh.to_dict("records")})
    assert (refused.status_code, "can explain 5,000" in refused.text) == (400, True)


@pytest.mark.usefixtures("prefect_server", "warm_jobs")
def test_a_class_is_explained_by_its_probability_and_has_no_interval(project, cli):
    project.write_spec(train={"inputs": {"model": "linear"}})
    project.run()
    customers(4).assign(usage=[-2, -1.5, 1.5, 2]).to_csv(file := project.folder / "new.csv", index=False)

    def predict(flag):
        return cli("predict", file, "--spec", project.spec_file, flag)

    found = list(csv.DictReader(io.StringIO(predict("--explain")[1])))
    assert [(each["prediction"], each["reason_1"]) for each in found] == [("no", "usage")] * 2 + [
        ("yes", "usage")
    ] * 2
    assert all(0.3 < float(each["effect_1"]) < 0.7 for each in found)
    code, _, errors = predict("--interval")
    assert (code, "gives classes" in errors) == (2, True)


def test_bounds_in_time_order_allow_for_drift_the_other_way():
    random = np.random.default_rng(0)
    predicted = random.normal(size=2000)
    found = bounds(calibrate(predicted + random.normal(1, 1, 2000), predicted, in_time_order=True), predicted)

    later = predicted + random.normal(-1, 1, 2000)

    assert np.mean((found["lower"] <= later) & (later <= found["upper"])) == pytest.approx(0.8, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Telco-Customer-Churn.csv", "history/bike_hour.csv"])
def test_bounds_cover_fresh_rows_of_real_data(shared_data, tmp_path, monkeypatch, name):
    rows, target = pd.read_csv(shared_data / name), "MonthlyCharges" if name.startswith("Telco") else "cnt"
    rows = rows.drop(columns=["instant", "casual", "registered"], errors="ignore").sample(
        6000, random_state=0
    )
    trained, held, fresh = rows[:2000], rows[2000:3500], rows[3500:]
    model = trainer_in(tmp_path, monkeypatch)("sklearn", trained, target, "--max_iter=60")

    found = bounds(calibrate(held[target].to_numpy(), model.predict(held)), model.predict(fresh))

    assert 0.75 < fresh[target].between(found["lower"], found["upper"]).mean() < 0.85
