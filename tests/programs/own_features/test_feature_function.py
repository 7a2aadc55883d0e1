import json
import os
import shutil
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest

from retrainer.core.code.feature_function import feature_entry, feature_files
from retrainer.core.code.snapshot import code_for, copy_code, hash_code
from retrainer.core.errors import UsageError
from retrainer.programs import features_job
from retrainer.programs.own_features import function
from retrainer.programs.scoring.scorer import Scorer
from retrainer.programs.training.fit.main import train
from tests.scoring import Prepared, by_the_endpoint


@pytest.fixture
def shop(project):
    random, rows = np.random.default_rng(0), 200
    frame = pd.DataFrame(
        {
            "order": [f"A{n}" for n in range(rows)],
            "email": [f"user{n}@{random.choice(['a', 'b'])}.example" for n in range(rows)],
            "price": np.where(random.random(rows) < 0.02, np.nan, random.uniform(1, 9, rows).round(2)),
            "count": random.integers(1, 9, rows),
            "gift": random.random(rows) < 0.5,
            "note": random.choice(["fast", "slow", None], rows),
            "at": pd.date_range("2024-01-01", periods=rows, freq="7h", tz="Europe/Berlin"),
        }
    )
    project.write_data(
        frame.assign(y=(frame.price * frame["count"]).fillna(0) + 30 * frame.email.str.contains("@a"))
    )
    return frame, Prepared(project.data_file)


def write(project, files, entry="features.py:add"):
    for name, text in files.items():
        (project.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (project.folder / name).write_text(textwrap.dedent(text))
    project.write_spec(data={"path": "data.csv", "target": "y", "features": entry})
    return project.spec()


def call(spec, data, monkeypatch, main, *flags):
    """Runs a job's entry point here, on a copy of the spec's feature code. Returns its output's folder."""
    code = hash_code(feature_files(spec))
    copy_code(code, folder := data.folder / code.version)
    monkeypatch.setattr(function, "CODE", folder)
    shared = [f"--schema={data.schema_file}", f"--feature-function={feature_entry(spec)}", "--target=y"]
    monkeypatch.setattr(sys, "argv", ["job", *shared, f"--output={folder / 'output'}", *flags])
    main()
    return folder / "output"


def tried(project, shop, monkeypatch, body):
    spec, data = (
        write(project, {"features.py": f"import numpy as np, pandas as pd\ndef add(df):\n    {body}\n"}),
        shop[1],
    )
    output = call(
        spec, data, monkeypatch, features_job.main, f"--train={data.train}", f"--holdout={data.holdout}"
    )
    return json.loads((output / "summary.json").read_text())


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("return df.assign(x=df.price / df.nothing)", "raised AttributeError at features.py, line 3"),
        ("return df.assign(x=df['y'])", "never sees the target"),
        ("return df.assign(x=df.y)", "never sees the target"),
        ("raise SystemExit(0)", "raised SystemExit"),
        ("return df.dropna()", "was given 200 rows and returned"),
        ("return pd.concat([df, df])", "returned 400"),
        ("df['x'] = 1", "returned None"),
        ("return df.price * 2", "returned Series"),
        ("return pd.concat([df, df.price], axis=1)", "two columns called 'price'"),
        ("return df[['order']]", "no column to learn from"),
        ("return df.assign(x=np.random.rand(len(df)))", "each time that it is called"),
        ("return df.assign(x=df.price - df.price.mean())", "makes 'x' depend on the other rows"),
        ("return df.fillna({'price': df.price.median()})", "makes 'price' depend"),
        ("return df.assign(x=df['count'].clip(upper=df['count'].median() + 2))", "makes 'x' depend"),
        ("return df.assign(x=df.price.shift())", "makes 'x' depend"),
        ("return df.assign(x=df.groupby('note').price.transform('max'))", "makes 'x' depend"),
        ("return df.assign(x=df.note.astype('category').cat.codes)", "makes 'x' depend"),
        ("return pd.get_dummies(df, columns=['note'])", "depend on the other rows"),
        ("return df.assign(x=df.index)", "makes 'x' depend"),
        ("return df.assign(x=pd.qcut(df['at'].astype('int64'), 3, False))", "depend on the other rows"),
    ],
)
def test_a_function_that_would_not_serve_as_it_trained_is_refused(project, shop, monkeypatch, body, said):
    assert said in " ".join(tried(project, shop, monkeypatch, body)["refused"])


@pytest.mark.parametrize(
    ("made", "kind"),
    [
        ("df['count'] & 1", "number"),
        ("~df.gift", "category"),
        ("df.note.str.upper()", "category"),
        # pandas cannot do this for a row with a blank alone.
        ("df.note.str.partition('a')[2]", "category"),
        ("df['at'].dt.tz_convert('Europe/Berlin').dt.hour", "number"),
        ("pd.to_datetime(df['at']) + pd.Timedelta('1D')", "date"),
        ("df['at'] - pd.Timestamp('2024', tz='UTC')", "number"),
        ("pd.cut(df.price, [0, 5, 10])", "category"),
        ("np.log(df['count'] - 1)", "number"),
        ("df.apply(lambda row: row.price * row['count'], axis=1)", "number"),
        ("df.merge(pd.DataFrame({'note': ['fast'], 'x': [1]}), how='left').x", "number"),
    ],
)
def test_a_function_of_each_row_is_taken(project, shop, monkeypatch, made, kind):
    found = tried(project, shop, monkeypatch, f"return df.assign(x={made}).sort_values('price')")

    assert "columns" in found, found
    assert (found["columns"]["x"], "order" in found["columns"]) == (kind, False)


PACKAGE = {
    "shop/__init__.py": "",
    "shop/features.py": """
        import helpers
        from . import rates
        def add(df):
            from shop.lazy import domain
            return df.assign(total=helpers.total(df) * rates.RATE, domain=domain(df), odd=df["count"] & 1)
    """,
    "shop/rates.py": "import pathlib\nRATE = float(pathlib.Path(__file__).with_name('rate.txt').read_text())",
    "shop/rate.txt": "2",
    "shop/lazy.py": "import yaml\ndef domain(df): return df.email.str.partition('@')[2]",
    "helpers.py": "NO = 'data.csv', '.env'\ndef total(df): return (df.price * df['count']).fillna(0)",
    "unrelated.py": "",
    ".env": "SECRET=1",
}


def test_the_fingerprint_follows_what_the_function_imports_and_nothing_else(project):
    spec = write(project, PACKAGE, "shop/features.py:add")
    before = code_for(spec).version

    assert {name.partition("/")[2] for name in feature_files(spec)} == PACKAGE.keys() - {
        "unrelated.py",
        ".env",
    }
    (project.folder / "unrelated.py").write_text("a = 1")
    assert code_for(spec).version == before
    (project.folder / "shop/rate.txt").write_text("3")
    assert code_for(spec).version != before


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, "does not exist"),
        ({"features.py": "def add(:"}, "not valid Python"),
        ({"features.py": "x = 1"}, "no function 'add'"),
    ],
)
def test_a_mistake_in_the_file_needs_no_job(project, files, said):
    with pytest.raises(UsageError, match=said):
        feature_files(write(project, files))


@pytest.mark.integration
def test_two_models_with_modules_of_the_same_name_take_raw_rows_in_plain_mlflow(
    project, shop, monkeypatch, tmp_path
):
    (frame, data), models = shop, []
    for helpers, trainer in (
        (PACKAGE["helpers.py"], "sklearn"),
        ("def total(df): return df.price * 0", "xgboost"),
    ):
        spec = write(project, PACKAGE | {"helpers.py": helpers}, "shop/features.py:add")
        flags = [f"--data={data.train}", "--model=linear", "--n-estimators=5"]
        models.append(call(spec, data, monkeypatch, lambda name=trainer: train(name, None), *flags))
    # No identifier that the function leaves alone is needed.
    frame.drop(columns="order").to_parquet(rows := tmp_path / "rows.parquet")
    plain = """
        import sys, mlflow, pandas
        sys.modules["retrainer"] = None
        models = [mlflow.pyfunc.load_model(each) for each in sys.argv[2:]]
        print([each.predict(pandas.read_parquet(sys.argv[1])).tolist() for each in models])
    """
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(plain), rows, *models],
        cwd=os.sep,
        capture_output=True,
        text=True,
        check=False,
    )

    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)
    np.testing.assert_allclose(answers[0], pd.read_csv(project.data_file).y, atol=1.5)
    assert "PyYAML==" in (models[0] / "requirements.txt").read_text()
    for model, expected in zip(models, answers, strict=True):
        scorer = Scorer(model, data.schema)
        np.testing.assert_allclose(data.by_predict(scorer, rows)[0].prediction, expected)
        asked = by_the_endpoint(scorer, frame.to_json(orient="records", date_format="iso"))
        np.testing.assert_allclose(asked.prediction, expected)


def test_a_blank_in_one_row_leaves_the_integers_of_the_others(project, shop, monkeypatch):
    frame, data = shop
    spec = write(
        project, {"features.py": "def add(df): return df.assign(x=df['count'].astype(str) + '!')[['x']]"}
    )
    model = call(
        spec, data, monkeypatch, lambda: train("sklearn", None), f"--data={data.train}", "--model=linear"
    )
    rows = frame[:3].assign(count=[1, 8, None])

    scorer = Scorer(model, data.schema)
    together, apart = (
        scorer.table(each).prediction[:2].tolist() for each in (rows, rows[:2].astype({"count": int}))
    )

    assert together == apart
    assert together[0] < together[1]


def test_a_list_in_parquet_is_a_list_for_the_function(project, monkeypatch):
    frame = pd.DataFrame(
        {"tags": [["long tag", "b", "c"][: n % 4] for n in range(80)], "n": np.arange(80) / 7}
    )
    frame.assign(y=frame.tags.map(len) + frame.n / 1e6).to_parquet(file := project.folder / "rows.parquet")
    data, spec = (
        Prepared(file),
        write(project, {"features.py": "def add(df): return df.tags.map(len).to_frame('x')"}),
    )

    call(spec, data, monkeypatch, features_job.main, f"--train={data.train}", f"--holdout={data.holdout}")
    shutil.rmtree(data.folder / hash_code(feature_files(spec)).version)
    model = call(
        spec, data, monkeypatch, lambda: train("sklearn", None), f"--data={data.train}", "--model=linear"
    )

    for rows in (frame, pd.read_parquet(file)):
        np.testing.assert_allclose(
            Scorer(model, data.schema).native.predict(rows), frame.tags.map(len), atol=0.1
        )


def test_a_path_made_of_several_strings_travels_and_the_clock_is_warned_of(project, shop, cli):
    text = "T = Path(__file__).parent / 'tables' / 'r.csv'\ndef add(df): return pd.Timestamp.now()"
    spec = write(project, {"features.py": text, "tables/r.csv": "", "tables/other.csv": ""})

    assert [file.name for file in feature_files(spec).values()] == ["features.py", "r.csv"]
    assert "features.py reads the clock" in cli("plan", "--spec", project.spec_file)[2]
