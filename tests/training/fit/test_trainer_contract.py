"""What every bundled trainer must do alike."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from retrainer.programs.common.errors import InputError
from retrainer.programs.metrics.table import BY_TASK, USAGE
from retrainer.programs.training.catalog import hyperparameters
from retrainer.programs.training.catalog.trainers import ITERATIVE_INPUTS, TRAINERS
from retrainer.programs.training.fit import sklearn_estimators
from tests.project import customers
from tests.trainers import ITERATIVE, MODULES, together, without_gpu

pytestmark = together

KINDS = ["linear", "random_forest", "extra_trees", "gradient_boosting", "blend", *ITERATIVE]
each_trainer = pytest.mark.parametrize("kind", ["linear", *ITERATIVE])


def fit(train, kind, frame, target, *words):
    """One set of inputs for all of them: each ignores what is another's."""
    trainer = kind if kind in TRAINERS else "sklearn"
    return train(trainer, frame, target, f"--model={kind}", "--n_estimators=40", "--epochs=25", *words)


def messy():
    frame = customers().assign(
        id=[f"c{n}" for n in range(300)],
        same=1,
        empty=None,
        code=["007", "08", "x"] * 100,
        flag=[True, False] * 150,
    )
    frame = frame.astype({"visits": object, "flag": object}).rename(columns={"plan": 'plan, "[<é>]"'})
    frame.iloc[:9, [1, 2, 8]] = None
    return frame


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("target", ["churn", "usage"])
def test_it_learns_from_raw_rows_and_scores_a_row_alone_as_in_a_batch(train, kind, target):
    frame = messy()
    model = fit(train, kind, frame, target)
    lines = frame.drop(columns=target).to_csv(index=False).splitlines(keepends=True)
    batch = model.predict(pd.read_csv(io.StringIO("".join(lines))).iloc[:, ::-1])
    alone = [model.predict(pd.read_csv(io.StringIO(lines[0] + line)))[0] for line in lines[1:15]]
    if target == "churn":
        assert (batch == frame[target]).mean() > 0.85
        assert alone == list(batch[:14])
    else:
        assert np.corrcoef(batch, frame[target])[0, 1] > 0.7
        assert alone == pytest.approx(batch[:14])
    assert not {"id", "same", "empty"} & set(model.metadata.metadata["columns"])
    raw = model.get_raw_model()
    answer = raw.predict_proba if target == "churn" else raw.predict
    odd = [frame.assign(code="unseen", visits=value) for value in (np.inf, -3e38, 1e300, None)]
    for rows in (*odd, frame.map(lambda _: None)):
        assert np.isfinite(answer(rows)).all()
    assert np.concatenate([answer(frame[n : n + 1]) for n in range(12)]) == pytest.approx(
        answer(frame)[:12], abs=1e-9
    )


@pytest.mark.parametrize("kind", KINDS)
def test_whole_numbers_floats_and_blanks_all_score(train, kind):
    frame = pd.DataFrame({"a": range(60), "b": [1, 2, 3] * 20, "y": [0] * 30 + [1] * 30})
    model = fit(train, kind, frame, "y")
    for values in ([1, 2], [1.0, 2.0], [1, None], [1, np.nan], ["1", " "]):
        assert model.predict(pd.DataFrame([values], columns=["a", "b"])).tolist() == [0]
        assert model.predict(pd.DataFrame({"a": [1, 1], "b": values})).tolist() == [0, 0]
        assert model.predict([values]).tolist() == [0]
    with pytest.raises(ValueError, match=r"lack: \['b'\]"):
        model.predict(frame[["a"]])


@pytest.mark.parametrize(
    "labels", [(0, 1), (True, False), ("None", "Some"), ("01", "02"), (0.5, 1.5), (3, 10)]
)
@pytest.mark.parametrize("kind", ["linear", "pytorch", "xgboost"])
def test_the_model_returns_the_original_labels(train, kind, labels):
    frame = pd.DataFrame({"a": range(40), "y": [labels[0]] * 20 + [labels[1]] * 20})
    predicted = fit(train, kind, frame, "y").predict(frame.iloc[[0, -1]]).tolist()
    assert [(label, type(label)) for label in predicted] == [(label, type(label)) for label in labels]


@each_trainer
def test_declared_markers_are_blanks_inside_the_model(train, kind):
    frame = customers()
    model = fit(train, kind, frame, "churn", '--na-values=["-200"]').get_raw_model()
    marked, blank = (model.predict_proba(frame.assign(usage=value)) for value in (-200, np.nan))
    assert (marked == blank).all()


@each_trainer
@pytest.mark.parametrize("columns", [["usage"], ["band"]])
def test_only_numbers_or_only_categories_predict_three_classes_and_a_rare_one(train, kind, columns):
    frame = customers().assign(
        band=lambda rows: pd.cut(rows.usage, [-9, -0.5, 0.5, 9], labels=["a", "b", "c"])
    )
    frame = frame.assign(y=["rare", *frame.band[1:].str.upper()])[[*columns, "y"]]
    model = fit(train, kind, frame, "y").get_raw_model()
    assert list(model.classes_) == ["A", "B", "C", "rare"]
    assert model.predict_proba(frame).sum(axis=1) == pytest.approx(1)
    assert (model.predict(frame) == frame.y).mean() > 0.9


@each_trainer
def test_it_logs_every_metric_its_inputs_and_its_use_of_the_machine(train, logged, kind):
    fit(train, kind, customers(), "churn", "--random_state=3")
    run, _ = logged()
    # It was given no costs.
    assert {*BY_TASK["classification"], *USAGE} - {"cost"} <= set(run.metrics)
    assert (run.params["random_state"], run.params["trainer"]) == (
        "3",
        kind if kind in TRAINERS else "sklearn",
    )
    assert run.metrics["peak_memory_mb"] > 50
    assert 0 < run.metrics["cpu_cores_used"] <= run.metrics["cpu_cores"] + 0.1
    assert run.metrics["gpu_percent"] == 0


@each_trainer
def test_an_unknown_input_is_named_and_nothing_is_saved(train, tmp_path, kind):
    with pytest.raises(
        InputError, match=r"does not take the input 'random_stat'\. Did you mean 'random_state'"
    ):
        fit(train, kind, customers(), "churn", "--random_stat=1")
    assert not list(tmp_path.glob("model-*"))


@each_trainer
@without_gpu
def test_asked_for_a_gpu_that_is_not_there_it_does_not_train(train, kind):
    with pytest.raises(
        InputError, match=r"was to train on a GPU, but has no usable one: .+set train.device to cpu"
    ):
        fit(train, kind, customers(), "churn", "--device=gpu")


def test_the_models_load_side_by_side_without_this_package_and_networks_without_a_framework(train, tmp_path):
    for kind in ("linear", *ITERATIVE):
        fit(train, kind, customers(), "churn")
    script = """
import sys, mlflow.pyfunc, pandas
sys.modules["retrainer"] = None
rows = pandas.read_csv("rows.csv")
for number in range(4):
    print((mlflow.pyfunc.load_model(f"model-{number}").predict(rows) == rows.churn).mean() > 0.85)
print(sorted({"torch", "tensorflow", "keras"} & set(sys.modules)))
"""
    said = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert said.split() == [*["True"] * 4, "[]"]
    assert "xgboost==" in (tmp_path / "model-2/requirements.txt").read_text()


@pytest.mark.parametrize("loader", ["mlflow.pyfunc", "retrainer.programs.scoring.model_loading"])
def test_a_model_loads_after_one_of_another_kind_was_loaded_and_removed(train, tmp_path, loader):
    for kind in ("gradient_boosting", "pytorch"):
        fit(train, kind, customers(), "churn")
    script = f"""
import pathlib, pandas, shutil, {loader} as loader
rows = pandas.read_csv("rows.csv")
for folder in map(pathlib.Path, ["model-0", "model-1"]):
    model = loader.load_model(folder)
    model = model[1] if isinstance(model, tuple) else model
    print((model.predict(rows) == rows.churn).mean() > 0.85)
    shutil.rmtree(folder)
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "True\nTrue\n"


@pytest.mark.integration
def test_importing_the_package_and_planning_load_no_framework(project):
    project.write_spec(train={"trainer": "tensorflow", "inputs": {"epochs": 3}})
    script = f"""
import sys, retrainer.flows
from retrainer.programs.training import train_pytorch, train_xgboost
from retrainer.cli.main import main
sys.argv = ["retrainer", "plan"]
try:
    main()
except SystemExit as stop:
    print(stop.code or 0, [name for name in {[*MODULES.values(), "keras"][1:]} if name in sys.modules])
"""
    said = subprocess.check_output([sys.executable, "-c", script], cwd=project.folder, text=True)
    assert said.splitlines()[-1] == "0 []"


def test_the_names_shared_with_scikit_learn_are_listed():
    assert ITERATIVE_INPUTS & sklearn_estimators.input_names() == hyperparameters.ALSO_SKLEARN


@each_trainer
@pytest.mark.parametrize(("scale", "offset"), [(1e-7, 0), (20, 1.7e9)])
def test_the_units_of_a_target_do_not_matter(train, kind, scale, offset):
    frame = customers().assign(y=lambda rows: rows.usage * scale + offset)
    predicted = fit(train, kind, frame, "y", "--batch_size=32").predict(frame)
    assert np.abs((predicted - frame.y) / scale).mean() < 0.4


@pytest.mark.parametrize("kind", ["gradient_boosting", "blend", "xgboost", "pytorch"])
def test_cross_validation_is_honest_and_the_model_learns_from_every_row(train, logged, capsys, kind):
    frame = customers(120).assign(noise=np.random.default_rng(1).choice([0.5, 1.5], 120))
    frame.loc[0, "noise"] = 2.5
    # Each row twice: a fold that split the pairs would score by heart.
    twice = pd.concat([frame, frame])
    model = fit(
        train, kind, twice, "noise", "--task=classification", "--folds=3", "--early_stopping_rounds=5"
    )
    assert logged()[0].metrics["accuracy"] < 0.65
    assert model.get_raw_model().classes_.tolist() == [0.5, 1.5, 2.5]
    said = capsys.readouterr().out
    assert ("validating by 3 folds" in said, "Refitting on all 240 rows" in said) == (True, True)
