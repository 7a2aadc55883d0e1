"""Whole numbers are counts or classes by whether their order means anything."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from retrainer.core.data.preparation import task_for
from tests.records import dataset


def task_of(project, rows, **sections):
    project.write_data(rows)
    project.write_spec(data={"path": "data.csv", "target": "y"}, **sections)
    return dataset(project).task


def sales(seed, most):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({"hour": random.integers(0, 24, 2000), "price": random.normal(size=2000).round(3)})
    return rows.assign(
        y=np.minimum(random.poisson(most / 3 * np.exp(np.sin(rows.hour / 4) - rows.price / 4)), most)
    )


@pytest.mark.parametrize("most", [5, 9, 15, 40])
def test_counts_are_a_quantity(project, most):
    assert task_of(project, sales(most, most)) == "regression"


@pytest.mark.parametrize("classes", [3, 7, 15, 60])
def test_codes_are_classes_however_many_there_are(project, classes):
    random = np.random.default_rng(classes)
    y = random.integers(0, classes, 3000)
    rows = pd.DataFrame(random.normal(size=(classes, 4))[y] + random.normal(size=(3000, 4))).add_prefix("x")

    assert task_of(project, rows.assign(y=y + 1)) == "classification"


@pytest.mark.parametrize("classes", [4, 30, 100])
def test_codes_that_are_numbered_by_how_common_they_are_stay_classes(project, classes):
    random = np.random.default_rng(0)
    y = random.choice(classes, 3000, p=np.sort(random.dirichlet(np.full(classes, 2)))[::-1])
    rows = pd.DataFrame(random.normal(size=(classes, 8))[y] + random.normal(size=(3000, 8))).add_prefix("x")

    assert task_of(project, rows.assign(y=y)) == "classification"


def test_digits_are_classes(project):
    digits = load_digits(as_frame=True)

    assert task_of(project, digits.data.assign(y=digits.target)) == "classification"


def test_a_list_of_prices_and_numbers_that_nothing_explains_stay_quantities(project):
    random = np.random.default_rng(0)
    product = random.integers(0, 40, 2000)
    rows = pd.DataFrame({"product": [f"p{each}" for each in product], "x": random.normal(size=2000)})

    assert task_of(project, rows.assign(y=random.choice(900, 40, replace=False)[product])) == "regression"
    assert task_of(project, rows.assign(y=random.integers(0, 50, 2000))) == "regression"


def test_a_metric_of_classes_makes_counts_classes(project):
    assert task_of(project, sales(0, 9), promote={"metric": "accuracy"}) == "classification"


@pytest.mark.usefixtures("prefect_server", "warm_jobs")
def test_a_champion_keeps_its_task(project):
    project.write_data(sales(0, 9))
    linear = {"inputs": {"model": "linear"}}
    project.write_spec(data={"path": "data.csv", "target": "y", "task": "classification"}, train=linear)
    project.run()
    project.write_spec(data={"path": "data.csv", "target": "y"}, train=linear)

    assert task_for(project.spec(), project.versions()[-1]) == "classification"
    assert project.run().outcome == "unchanged"
