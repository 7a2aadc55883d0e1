"""A model from each library, fitted as its users do, is scored as its author would score it."""

import json
import re
import runpy
import sys

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.models import infer_signature
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from retrainer.core.deploying.predictions_file import save_csv
from retrainer.programs import predict
from retrainer.programs.scoring.scorer import Scorer
from retrainer.programs.serving.handler import handle_request
from tests.project import need
from tests.scoring import Prepared, by_the_endpoint

pytestmark = pytest.mark.integration
NUMBERS, CATEGORIES = ["usage", "age"], ["plan name", "zip"]
QUICK = {"pip_requirements": []}
PICKLED = QUICK | {"serialization_format": "cloudpickle"}


def library(name):
    import importlib.util

    need(importlib.util.find_spec(name.partition(".")[0]), name)
    return importlib.import_module(name)


def categories(X):
    return X[[*NUMBERS, *CATEGORIES]].astype(dict.fromkeys(CATEGORIES, "category"))


def texts(X):
    return X[[*NUMBERS, *CATEGORIES]].astype(dict.fromkeys(CATEGORIES, str))


# Each gets the rows and the classes' codes, saves a model, and returns its author's way to get probabilities.
def encoder_of_numbers_as_text(X, y, out):
    encode = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    model = make_pipeline(
        make_column_transformer((encode, CATEGORIES), remainder="passthrough"), LogisticRegression()
    )
    model = GridSearchCV(model, {}, cv=2).fit(texts(X), y)
    mlflow.sklearn.save_model(model, out, **PICKLED)
    return lambda rows: model.predict_proba(texts(rows))


def histogram_boosting(X, y, out):
    model = HistGradientBoostingClassifier(max_iter=5).fit(categories(texts(X)), y)
    mlflow.sklearn.save_model(model, out, **PICKLED)
    return lambda rows: model.predict_proba(categories(texts(rows)))


def parsed_dates(X, y, out, signed=False):
    def typed(rows):
        return rows[["usage", "day"]].assign(day=pd.to_datetime(rows.day))

    months = FunctionTransformer(lambda rows: rows.assign(day=rows.day.dt.month))
    model = make_pipeline(months, LogisticRegression()).fit(typed(X), y)
    mlflow.sklearn.save_model(model, out, signature=infer_signature(typed(X)) if signed else False, **PICKLED)
    return lambda rows: model.predict_proba(typed(rows))


def dates_in_a_signature(X, y, out):
    return parsed_dates(X, y, out, signed=True)


def lightgbm_booster(X, y, out):
    lgb, many = library("lightgbm"), {"objective": "multiclass", "num_class": 3}
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1} | (many if y.max() > 1 else {})
    model = lgb.train(settings, lgb.Dataset(categories(X), y), 15)
    mlflow.lightgbm.save_model(model, out, **QUICK)
    return lambda rows: model.predict(categories(rows))


def lightgbm_estimator(X, y, out):
    model = library("lightgbm").LGBMClassifier(n_estimators=15, verbose=-1, n_jobs=1).fit(categories(X), y)
    mlflow.lightgbm.save_model(model, out, signature=infer_signature(categories(X)), **PICKLED)
    return lambda rows: model.predict_proba(categories(rows))


def xgboost_booster(X, y, out):
    xgb, many = library("xgboost"), {"objective": "multi:softprob", "num_class": 3}
    settings = {"objective": "binary:logistic", "nthread": 1} | (many if y.max() > 1 else {})
    model = xgb.train(settings, xgb.DMatrix(categories(X), y, enable_categorical=True), 8)
    mlflow.xgboost.save_model(model, out, **QUICK)
    return lambda rows: model.predict(xgb.DMatrix(categories(rows), enable_categorical=True))


def xgboost_estimator(X, y, out):
    model = library("xgboost").XGBClassifier(n_estimators=8, enable_categorical=True, n_jobs=1)
    mlflow.xgboost.save_model(model.fit(categories(X), y), out, **QUICK)
    return lambda rows: model.predict_proba(categories(rows))


def catboost_model(X, y, out, native=True):
    cat, loss = library("catboost"), "MultiClass" if y.max() > 1 else "Logloss"
    settings = {
        "iterations": 15,
        "loss_function": loss,
        "verbose": 0,
        "allow_writing_files": False,
        "thread_count": 1,
    }
    model = cat.CatBoost(settings) if native else cat.CatBoostClassifier(**settings)
    mlflow.catboost.save_model(model.fit(cat.Pool(texts(X), y, CATEGORIES)), out, **QUICK)
    return lambda rows: model.predict(texts(rows), prediction_type="Probability")


def catboost_estimator(X, y, out):
    return catboost_model(X, y, out, native=False)


def statsmodels_arrays(X, y, out):
    sm = library("statsmodels.api")
    model = (sm.MNLogit if y.max() > 1 else sm.Logit)(y, sm.add_constant(X[NUMBERS])).fit(disp=0)
    mlflow.statsmodels.save_model(model, out, **QUICK)
    return lambda rows: model.predict(sm.add_constant(rows[NUMBERS]))


def statsmodels_formula(X, y, out):
    formulas = library("statsmodels.formula.api")
    model = (formulas.mnlogit if y.max() > 1 else formulas.logit)("y ~ usage + zip", texts(X).assign(y=y))
    mlflow.statsmodels.save_model(model := model.fit(disp=0), out, **QUICK)
    return lambda rows: model.predict(texts(rows))


def network_of_logits(X, y, out, last=()):
    torch, width = library("torch"), 3 if y.max() > 1 else 1
    linear, fitted = torch.nn.Linear(2, width), LogisticRegression().fit(X[NUMBERS], y)
    linear.load_state_dict({"weight": torch.tensor(fitted.coef_), "bias": torch.tensor(fitted.intercept_)})
    signature = infer_signature(X[NUMBERS].astype("float32"))
    mlflow.pytorch.save_model(
        torch.nn.Sequential(linear, *last), out, signature=signature, serialization_format="pickle", **QUICK
    )
    return lambda rows: fitted.predict_proba(rows[NUMBERS])


def network_of_probabilities(X, y, out):
    nn = library("torch").nn
    return network_of_logits(X, y, out, [nn.Softmax(1) if y.max() > 1 else nn.Sigmoid()])


def python_model(X, y, out):
    fitted = LogisticRegression().fit(X[NUMBERS], y)

    class Model(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            assert model_input.zip.str.len().min() > 0
            rated = fitted.predict_proba(model_input[NUMBERS])
            return rated.tolist() if rated.shape[1] > 2 else pd.DataFrame({"score": rated[:, 1]})

    mlflow.pyfunc.save_model(out, python_model=Model(), signature=infer_signature(texts(X)), **QUICK)
    return lambda rows: fitted.predict_proba(rows[NUMBERS])


def label_beside_probability(X, y, out):
    fitted = LogisticRegression().fit(X[NUMBERS], y)

    class Model(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            rated = pd.DataFrame(fitted.predict_proba(model_input[NUMBERS])).add_prefix("p")
            return (rated if rated.shape[1] > 2 else rated[["p1"]]).assign(
                churn=fitted.predict(model_input[NUMBERS])
            )

    mlflow.pyfunc.save_model(out, python_model=Model(), **QUICK)
    return lambda rows: fitted.predict_proba(rows[NUMBERS])


def encoder_behind_a_function(X, y, out):
    encode = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), CATEGORIES), remainder="passthrough"
    )
    double = FunctionTransformer(lambda rows: rows.assign(usage=rows.usage * 2))
    mlflow.sklearn.save_model(
        model := make_pipeline(double, encode, LogisticRegression()).fit(texts(X), y), out, **PICKLED
    )
    return lambda rows: model.predict_proba(texts(rows))


def prepared(folder, classes):
    random, rows = np.random.default_rng(0), 500
    frame = pd.DataFrame(
        {
            "usage": random.normal(size=rows).round(3),
            "age": random.integers(18, 80, rows),
            "plan name": random.choice(["basic", "plus", "pro"], rows),
            "zip": random.choice([9, 10, 1000], rows),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 365, rows), "D"),
        }
    )
    signal = (
        2 * frame.usage + (frame.zip == 10) * 2 + (frame["plan name"] == "pro") + random.normal(size=rows)
    )
    frame.assign(y=pd.qcut(signal, len(classes), classes)).to_csv(folder / "rows.csv", index=False)
    return Prepared(folder / "rows.csv")


def gate(data, model, classes, monkeypatch):
    """Runs the gate's job. Returns its exit code and its folder."""
    output, holdout = data.folder / "scored", {"target": "y", "task": "classification", "slices": []}
    given = {"model": model, "data": data.holdout, "schema": data.schema_file, "output": output}
    given |= {"holdout": json.dumps(holdout), "classes": json.dumps({"classes": classes})}
    monkeypatch.setattr(sys, "argv", ["predict", *(f"--{name}={value}" for name, value in given.items())])
    monkeypatch.delitem(sys.modules, "retrainer.programs.predict", raising=False)
    with pytest.raises(SystemExit) as stop:
        runpy.run_module("retrainer.programs.predict", run_name="__main__")
    return stop.value.code, output


@pytest.mark.parametrize("classes", [["stay", "leave"], ["low", "mid", "high"]], ids=len)
@pytest.mark.parametrize(
    "author",
    [
        *(encoder_of_numbers_as_text, histogram_boosting, parsed_dates, dates_in_a_signature, python_model),
        *(label_beside_probability, encoder_behind_a_function),
        *(lightgbm_booster, lightgbm_estimator, xgboost_booster, xgboost_estimator),
        *(
            pytest.param(each, marks=[pytest.mark.slow, pytest.mark.xdist_group("libraries")])
            for each in (
                catboost_model,
                catboost_estimator,
                statsmodels_arrays,
                statsmodels_formula,
                network_of_logits,
                network_of_probabilities,
            )
        ),
    ],
)
def test_a_model_is_scored_as_its_author_would(tmp_path, monkeypatch, author, classes):
    data = prepared(tmp_path, classes)
    X, held = pd.read_csv(data.train), pd.read_csv(data.holdout)
    # Not in the order of the alphabet, which the gate tries first.
    own = np.asarray(author(X, X.pop("y").map(classes.index), str(model := tmp_path / "model"))(held))
    own = np.column_stack([1 - own, own]) if own.ndim == 1 else own

    code, output = gate(data, model, sorted(classes), monkeypatch)

    assert code == 0
    assert json.loads((output / "classes.json").read_text()) == classes
    scorer, names = (
        Scorer(model, data.schema | {"classes": classes, "settled": True}),
        [f"probability_{each}" for each in classes],
    )
    singly = [by_the_endpoint(scorer, held[n : n + 1].to_json(orient="records")) for n in range(8)]
    for table in (pd.read_csv(output / "predictions.csv"), pd.concat(singly)):
        np.testing.assert_allclose(table[names], own[: len(table)], atol=1e-5)
        assert table.prediction.tolist() == [classes[each] for each in own[: len(table)].argmax(axis=1)]
    unseen = held[:2].assign(**{"plan name": ["new", "pro"]})
    assert len(by_the_endpoint(scorer, unseen.to_json(orient="records"))) == 2


@pytest.mark.parametrize(
    ("classes", "answer"),
    [
        ([0, 1], lambda codes: codes.astype(float)),
        ([1, 2], lambda codes: codes),
        ([1, 2, 3], lambda codes: codes + 1.0),
        ([1, 2, 3], lambda codes: codes.astype(float)),
        (["a", "b", "c"], lambda codes: codes.astype("float32")),
    ],
)
def test_labels_and_codes_of_any_type_give_the_labels_and_no_probability(
    tmp_path, monkeypatch, classes, answer
):
    data, names = prepared(tmp_path, classes), [str(each) for each in classes]
    X, held = pd.read_csv(data.train), pd.read_csv(data.holdout)
    fitted = LogisticRegression().fit(X[NUMBERS], X.y.map(classes.index))

    class Model(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return answer(fitted.predict(model_input[NUMBERS]))

    mlflow.pyfunc.save_model(model := str(tmp_path / "model"), python_model=Model(), **QUICK)

    output, expected = (
        gate(data, model, names, monkeypatch)[1],
        [classes[each] for each in fitted.predict(held[NUMBERS])],
    )

    assert pd.read_csv(output / "predictions.csv").to_dict("list") == {"prediction": expected}
    scorer = Scorer(model, data.schema | {"classes": names, "settled": (output / "classes.json").exists()})
    assert [scorer.table(held[n : n + 1]).prediction[0] for n in range(10)] == expected[:10]


@pytest.mark.slow
@pytest.mark.xdist_group("libraries")
def test_catboost_gets_whole_numbers_with_blanks_as_the_script_spelled_them(tmp_path):
    (tmp_path / "first").mkdir()
    rows = pd.read_csv(prepared(tmp_path / "first", [0, 1]).train).astype({"zip": "Int64"})
    rows.assign(zip=rows.zip.mask(rows.index % 9 == 0)).to_csv(tmp_path / "rows.csv", index=False)
    X, held = pd.read_csv((data := Prepared(tmp_path / "rows.csv")).train), pd.read_csv(data.holdout)

    own = catboost_estimator(X, X.y, model := str(tmp_path / "model"))(held)

    np.testing.assert_allclose(data.by_the_gate(Scorer(model, data.schema)).probability_1, own[:, 1])


def test_a_quantity_is_left_as_it_is(tmp_path):
    data = prepared(tmp_path, [0, 1])
    X = pd.read_csv(data.train)
    mlflow.sklearn.save_model(model := LinearRegression().fit(X[NUMBERS], X.y), tmp_path / "model", **PICKLED)

    table = data.by_the_gate(Scorer(tmp_path / "model", data.schema))

    assert table.to_dict("list") == {
        "prediction": pytest.approx(model.predict(pd.read_csv(data.holdout)[NUMBERS]))
    }


@pytest.mark.parametrize(
    ("fit", "said"),
    [
        (lambda X: LinearRegression().fit(X[NUMBERS], X.y), "neither a class nor a probability. Give it"),
        (
            lambda X: LogisticRegression().fit(pd.get_dummies(X[CATEGORIES]), X.y),
            "preprocessing belongs inside",
        ),
        (
            lambda X: LogisticRegression().fit(X[CATEGORIES].rank(), X.y),
            "could not convert string to float: .* preprocessing inside",
        ),
    ],
)
def test_what_cannot_work_gives_its_cause_and_its_fix(tmp_path, monkeypatch, capsys, fit, said):
    data = prepared(tmp_path, [0, 1])
    mlflow.sklearn.save_model(fit(pd.read_csv(data.train)), tmp_path / "model", **PICKLED)

    assert gate(data, tmp_path / "model", ["0", "1"], monkeypatch)[0] == 2
    assert re.search(said, capsys.readouterr().err)


def saved(folder, rows, answer, **options):
    """A Python model that answers so, for these rows as prepared data."""

    class Model(mlflow.pyfunc.PythonModel):
        def predict(self, context, model_input, params=None):
            return answer(model_input)

    rows.assign(y=np.arange(len(rows)) / 7).to_csv(folder / "data.csv", index=False)
    mlflow.pyfunc.save_model(folder / "model", python_model=Model(), **options, **QUICK)
    return Prepared(folder / "data.csv")


def test_blanks_and_codes_reach_a_script_alike_from_a_file_and_a_request(tmp_path):
    rows = pd.DataFrame(
        {"grade": ["None", "NA", "mild", "?"] * 10, "code": ["042", "0042"] * 20, "n": range(40)}
    )
    data = saved(
        tmp_path,
        rows,
        lambda given: given.grade.isna() + 10 * given.code.str.len() + 100 * given.n.isna(),
        signature=infer_signature(rows.astype({"n": float})),
    )
    scorer = Scorer(tmp_path / "model", data.schema)
    marking = Scorer(tmp_path / "model", data.schema | {"na_values": ["3.0"]})

    by_predict = data.by_predict(scorer, tmp_path / "data.csv")[0]
    asked, marked = (by_the_endpoint(each, rows.to_json(orient="records")) for each in (scorer, marking))

    assert list(by_predict.prediction) == list(asked.prediction) == [31, 41, 30, 41] * 10
    assert list(marked.prediction[2:5]) == [30, 141, 31]


def test_a_models_other_outputs_are_passed_on_and_the_gate_leaves_them_aside(tmp_path, monkeypatch):
    rows = pd.DataFrame({"n": range(40)})
    data = saved(
        tmp_path,
        rows,
        lambda given: given.assign(prediction=given.n * 2, probability_late=given.n - 0.5, why="=n"),
    )
    scorer = Scorer(tmp_path / "model", data.schema)
    flags = [
        f"--model={tmp_path / 'model'}",
        f"--data={tmp_path / 'data.csv'}",
        f"--schema={data.schema_file}",
    ]
    monkeypatch.setattr(sys, "argv", ["predict", *flags, f"--output={tmp_path}", "--stream"])

    predict.main()
    save_csv(tmp_path / "predictions.csv", tmp_path / "out.csv")

    assert (tmp_path / "out.csv").read_text().splitlines()[:2] == [
        "prediction,other_probability_late,why",
        "0,-0.5,'=n",
    ]
    assert json.loads(handle_request(scorer, b"n\n3\n", "text/csv")[1]) == {
        "predictions": [6],
        "outputs": {"other_probability_late": [2.5], "why": ["=n"]},
    }
    assert by_the_endpoint(scorer, '[{"n": 3}]').to_dict("records") == [
        {"prediction": 6, "other_probability_late": 2.5, "why": "=n"}
    ]
    assert list(data.by_the_gate(scorer)) == ["prediction"]
