"""Every path gives a row the same answer, whatever its types and however it is spelled."""

import base64
import json
import re
import sys
import uuid
import warnings
import zlib
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from retrainer.core.data.sql.typed_rows import write_rows
from retrainer.programs import check_job
from retrainer.programs.common.clean_csv import read_as_text
from retrainer.programs.common.errors import InputError
from retrainer.programs.common.files import FEATURES_FOLDER
from retrainer.programs.dataset.read_options import Reading
from retrainer.programs.dataset.target import LabelCounts
from retrainer.programs.own_features import function
from retrainer.programs.portable.cells.canonical import canonical
from retrainer.programs.portable.cells.markers import AMONG_VALUES, MARKERS
from retrainer.programs.portable.cells.schema import Schema
from retrainer.programs.scoring.prediction_log import Logging
from retrainer.programs.scoring.scorer import Scorer
from retrainer.programs.serving.handler import handle_request
from retrainer.programs.serving.request_log import RequestLog
from retrainer.programs.training.fit.main import train
from tests.scoring import Prepared, by_the_endpoint

CODES = ["042", "0042", "42", "345.1", "345.10", "V45"]
READING = Reading(types={"region": "text"}, na_values=["-999", "1900-01-01"])
BLANKS = {
    **dict.fromkeys(["whole", "signed", "litres", "member"], (*sorted(AMONG_VALUES), "-999", "-999.0")),
    **dict.fromkeys(["day", "at"], sorted(AMONG_VALUES)),
    "town": (*sorted(MARKERS), "-999"),
    "region": (" ",),
}
BLANKS["day"] = [*BLANKS["day"], *["1 Jan 1900"] * 5]


def moment(n):
    return datetime(2024, 1, 1) + timedelta(days=37 * n, hours=5 * n, microseconds=1000 * n * (n % 2))


# Each makes its column's n-th value.
COLUMNS = {
    **{str(kind): (kind, lambda n: n * 13) for kind in (pa.int8(), pa.uint16(), pa.int64())},
    "uint64": (pa.uint64(), lambda n: 2**63 + n * 2**55),
    "float16": (pa.float16(), lambda n: np.float16(n / 10)),
    **{str(kind): (kind, lambda n: 1.001 + n / 10) for kind in (pa.float32(), pa.float64())},
    "decimal": (pa.decimal128(9, 3), lambda n: Decimal(1234 + 1111 * n) / 1000),
    "bool": (pa.bool_(), lambda n: n > 2),
    "string": (pa.string(), lambda n: ["007", "a\xa0b ", "é", "1.50", "[x", "True"][n]),
    "large": (pa.large_string(), lambda n: f"0{n}"),
    "dictionary": (pa.dictionary(pa.int8(), pa.string()), lambda n: f"kind {n}"),
    "binary": (pa.binary(), lambda n: bytes([97 + n])),
    "raw": (pa.binary(2), lambda n: bytes([39, 125 + n])),
    "uuid": (pa.uuid(), lambda n: uuid.UUID(int=2**127 + n).bytes),
    **{str(kind): (kind, lambda n: moment(n).date()) for kind in (pa.date32(), pa.date64())},
    **{f"naive {unit}": (pa.timestamp(unit), moment) for unit in ("ms", "us", "ns")},
    **{
        zone: (pa.timestamp("us", zone), lambda n: moment(n).replace(tzinfo=UTC))
        for zone in ("UTC", "America/Denver", "+05:30")
    },
    **{
        str(kind): (kind, lambda n: time(n, 30, 10, 500_000 * (n % 2)))
        for kind in (pa.time32("ms"), pa.time64("us"))
    },
    **{f"duration {unit}": (pa.duration(unit), lambda n: timedelta(hours=7 * n - 9)) for unit in ("s", "ns")},
    "list": (pa.list_(pa.int64()), lambda n: [n, None][: 1 + n % 2]),
    "words": (pa.list_(pa.string()), lambda n: ["é"] * n),
    "times": (pa.list_(pa.timestamp("ns")), lambda n: [moment(n)]),
    "map": (pa.map_(pa.string(), pa.int8()), lambda n: [("k", n)]),
    "struct": (
        pa.struct({"n": pa.int8(), "in": pa.struct({"at": pa.timestamp("us"), "tag": pa.string()})}),
        lambda n: {"n": n, "in": {"at": moment(n), "tag": f"t{n}"}},
    ),
    "null": (pa.null(), lambda n: None),
}


def as_json(value):
    if isinstance(value, bytes):
        return value.decode() if value.isascii() else base64.b64encode(value).decode()
    if isinstance(value, timedelta):
        return pd.Timedelta(value).isoformat()
    return value.isoformat() if isinstance(value, date | time) else str(value)


def trained(source, monkeypatch, model="linear", **schema):
    data, output = Prepared(source), source.with_name("model")
    data.schema |= schema
    data.schema_file.write_text(json.dumps(data.schema))
    flags = [f"--data={data.train}", f"--schema={data.schema_file}", f"--output={output}", f"--model={model}"]
    monkeypatch.setattr(sys, "argv", ["train", *flags, "--target=y", "--task=regression"])
    train("sklearn", None)
    return data, Scorer(output, data.schema), mlflow.pyfunc.load_model(str(output))


@pytest.mark.parametrize(("seed", "origin"), [(0, "parquet"), (1, "parquet"), (2, "parquet"), (3, "sql")])
def test_every_type_gets_one_answer(tmp_path, monkeypatch, seed, origin):
    random, columns, rows = np.random.default_rng(seed), {}, 400
    target = np.arange(rows) / 1e4
    for name, (kind, value) in COLUMNS.items():
        levels, blank = random.integers(0, 6, rows), random.random(rows) < random.choice([0, 0.1])
        columns[name] = pa.array(
            [None if gone else value(int(n)) for n, gone in zip(levels, blank, strict=True)], kind
        )
        target += levels
    table, file = pa.table(columns | {"y": target}), tmp_path / "rows.parquet"
    if origin == "sql":
        # A driver gives Python's values, and so does `pandas.read_sql`.
        records = table.drop_columns(["naive ns", "duration ns", "times", "float16"]).to_pylist()
        write_rows([(list(records[0]), [tuple(each.values()) for each in records])], file)
        frame = pd.DataFrame(records)
    else:
        pq.write_table(table, file)
        records, frame = table.to_pylist(), pd.read_parquet(file)
    data, scorer, pyfunc = trained(file, monkeypatch, "linear" if seed else "extra_trees")
    held = np.searchsorted(
        ordered := np.sort(target), pd.read_csv(data.holdout, float_precision="round_trip").y
    )
    held = np.argsort(target)[held]
    assert data.schema["unused"] == ["null"]
    assert data.schema["durations"] == ["duration s", "duration ns"][: 1 if origin == "sql" else 2]
    assert len(set(ordered)) == rows

    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        expected, notes = data.by_predict(scorer, file)
        asked = by_the_endpoint(scorer, json.dumps(records, default=as_json))
        answers = {"endpoint": asked.prediction, "pyfunc": pyfunc.predict(frame)}
        answers["one by one"] = [
            *(pyfunc.predict(frame[n : n + 1])[0] for n in range(15)),
            *expected.prediction[15:],
        ]

    assert not [note for note in notes if "zone" in note]
    np.testing.assert_allclose(data.by_the_gate(scorer).prediction, expected.prediction[held], atol=1e-9)
    for way, found in answers.items():
        np.testing.assert_allclose(found, expected.prediction, atol=1e-4, err_msg=way)


def refusals(data, scorer, pyfunc, rows):
    """What `predict`, the endpoint and plain MLflow each say against these rows."""
    rows.to_csv(file := data.folder / "asked.csv", index=False)
    with pytest.raises(InputError) as by_predict:
        data.by_predict(scorer, file)
    status, content = handle_request(scorer, file.read_bytes(), "text/csv")
    assert status == 400
    raising = warnings.catch_warnings(action="error", category=UserWarning)
    with raising, pytest.raises((ValueError, UserWarning)) as by_mlflow:
        pyfunc.predict(rows)
    return [str(by_predict.value), json.loads(content)["message"], str(by_mlflow.value)]


@pytest.mark.parametrize("zone", ["America/Denver", None])
def test_times_that_differ_from_training_in_having_a_zone_are_refused(tmp_path, monkeypatch, zone):
    times = pd.date_range("2024-01-01", periods=300, freq="5h", tz=zone)
    pd.DataFrame({"at": times, "y": times.hour}).to_csv(file := tmp_path / "rows.csv", index=False)
    data, scorer, pyfunc = trained(file, monkeypatch)
    same, other = ["2024-07-10 11:00:00-06:00", "2024-07-10 11:00:00"][:: 1 if zone else -1]

    for cell in (same, "2024-07-10", "2024-07-10T00:00:00Z"):
        (rows := pd.DataFrame({"at": [cell]})).to_csv(file, index=False)
        asked = by_the_endpoint(scorer, rows.to_json(orient="records"))
        assert (
            asked.prediction[0] == pyfunc.predict(rows)[0] == data.by_predict(scorer, file)[0].prediction[0]
        )
    for cell in (other, other.replace("11:", "00:")):
        for said in refusals(data, scorer, pyfunc, pd.DataFrame({"at": [cell]})):
            assert f"'at' has times with {'no' if zone else 'a'} zone" in said


def clock(n):
    return time(*divmod(n * 29, 60))


# For each column: how many values it has, its n-th in training, and other spellings of that.
SPELLINGS = {
    "price": (40, lambda n: f"{(n + 1) * 37_010:,}".replace(",", "."), lambda n: str((n + 1) * 37_010)),
    "share": (9, lambda n: f"{n},25", lambda n: f"{n}.25", lambda n: f"{n}25%"),
    "member": (2, lambda n: str(bool(n)), lambda n: "ft"[n], lambda n: "NY"[n], str),
    "code": (6, CODES.__getitem__, lambda n: f" {CODES[n]} "),
    "zip": (3, CODES.__getitem__),
    "departs": (49, lambda n: f"{clock(n):%H:%M}", lambda n: str(clock(n)), lambda n: f"{clock(n):%I:%M %p}"),
    "waited": (
        9,
        lambda n: str(n * 36_000),
        lambda n: str(timedelta(hours=10 * n)).replace(",", ""),
        lambda n: f"{10 * n:02}:00:00",
        lambda n: f"PT{10 * n}H",
    ),
    "sizes": (4, lambda n: f"[{n}, null]", lambda n: f"{{{n},NULL}}"),
    "tags": (4, lambda n: f'["a b", "t{n}"]', lambda n: f'{{"a b",t{n}}}'),
}


@pytest.mark.parametrize("seed", range(2))
def test_every_spelling_gets_one_answer_and_is_learned_from(tmp_path, monkeypatch, seed):
    random = np.random.default_rng(seed)
    levels = {name: random.integers(0, count, 600).tolist() for name, (count, *_) in SPELLINGS.items()}
    rows = pd.DataFrame({name: map(SPELLINGS[name][1], each) for name, each in levels.items()})
    truth = sum(np.array(each) / SPELLINGS[name][0] for name, each in levels.items())
    rows.assign(y=[f"{each:.5f}" for each in truth]).to_csv(
        file := tmp_path / "rows.csv", index=False, sep=";"
    )
    data, scorer, pyfunc = trained(file, monkeypatch, durations=["waited"])
    expected = data.by_predict(scorer, file)[0].prediction
    ways = {name: SPELLINGS[name][1:] for name in levels}
    others = pd.DataFrame(
        {name: [random.choice(ways[name])(n) for n in each] for name, each in levels.items()}
    )
    others.to_csv(file, index=False, sep=";")

    answers = {
        "predict": data.by_predict(scorer, file)[0].prediction,
        "endpoint": by_the_endpoint(scorer, others.to_json(orient="records")).prediction,
        "MLflow": pyfunc.predict(others),
        "one by one": [
            by_the_endpoint(scorer, others[n : n + 1].to_json(orient="records")).prediction[0]
            for n in range(30)
        ],
    }

    for way, found in answers.items():
        np.testing.assert_allclose(found, expected[: len(found)], atol=1e-9, err_msg=way)
    np.testing.assert_allclose(data.by_the_gate(scorer).prediction, pd.read_csv(data.holdout).y, atol=0.05)
    # What `pandas.read_csv` makes of these cells has lost their meaning.
    for name, number in (("price", 670.931), ("zip", 42)):
        with pytest.raises(ValueError, match=f"'{name}' holds"):
            pyfunc.predict(rows[:1].assign(**{name: number}))
        with pytest.raises(AssertionError, match=f"{name}.{{1,2}} holds"):
            by_the_endpoint(scorer, rows[:1].assign(**{name: number}).to_json(orient="records"))
    assert (
        len(by_the_endpoint(scorer, rows[:1].assign(price=12.5, tags="{a,\nb}").to_json(orient="records")))
        == 1
    )
    others.assign(departs="07h45").to_csv(file, index=False, sep=";")
    with (
        pytest.warns(UserWarning, match="07h45"),
        pytest.raises(ValueError, match="'departs' should hold times"),
    ):
        data.by_predict(scorer, file)
    for name, cell in (("price", "1:30"), ("price", "3 days"), ("member", "maybe")):
        assert all(
            name in said for said in refusals(data, scorer, pyfunc, others[:20].assign(**{name: cell}))
        )


def day(n):
    return datetime(2024, 1, 13) + timedelta(days=31 * n)


def amount(n):
    return (n + 1) * 1250


# For each column: its n-th value as prepared data spells it, and then as people do.
WRITTEN = {
    "whole": (
        lambda n: str(amount(n)),
        *(
            lambda n, form=form: form.format(amount(n))
            for form in ("{:,}", "${:,}", " {} ", '="{}"', "{:,}.00")
        ),
        lambda n: f"{amount(n):,}".replace(",", "\xa0"),
    ),
    "signed": (lambda n: f"-{n}.5", lambda n: f"({n}.5)", lambda n: f"\u2212{n}.5", lambda n: f"-{n}50%"),
    "litres": (lambda n: f"{n + 1}.000", lambda n: f"{n + 1},000", lambda n: f"{n + 1},0"),
    "member": (lambda n: str(n > 2), lambda n: str(n > 2).upper(), lambda n: f" {n > 2}".lower()),
    "day": (
        lambda n: f"{day(n):%Y-%m-%d}",
        *(
            lambda n, form=form: f"{day(n):{form}}"
            for form in ("%d/%m/%Y", "%d %b %Y", "%B %d, %Y", "%d.%m.%y")
        ),
    ),
    "at": (
        lambda n: str(day(n) + timedelta(hours=n)),
        lambda n: f"{day(n) + timedelta(hours=n):%d/%m/%Y %I:%M %p}",
    ),
    "town": (lambda n: f"Zo\xeb {n}", lambda n: f"Zoe\u0308\xa0{n}\u200b ", lambda n: f'="Zo\xeb {n}"'),
    "region": (["NA", "None", "007", "7", "?", "null"].__getitem__,),
}


def written(random, count):
    """The same rows twice: spelled plainly, and in any way."""
    plain, varied, truth = {}, {}, np.arange(count) / 1e4
    for name, (spell, *others) in WRITTEN.items():
        levels, blank = random.integers(0, 6, count).tolist(), random.random(count) < 0.15
        # With a decimal comma, the point in 1.000 would group thousands.
        ways = others if name == "litres" else [spell, *others]
        plain[name] = np.where(blank, "", [*map(spell, levels)])
        varied[name] = np.where(
            blank, random.choice(BLANKS[name], count), [random.choice(ways)(n) for n in levels]
        )
        truth += np.where(blank, 0, levels)
    return (pd.DataFrame(each).assign(y=[f"{y:.5f}" for y in truth]) for each in (plain, varied))


def checksum(rows):
    """Changes with any cell, and with its being text."""
    cells = rows.astype(object).map(lambda cell: cell if isinstance(cell, str) else float(cell))
    return [zlib.crc32(repr(row).encode()) for row in cells.to_numpy().tolist()]


def model_of(kind, data, monkeypatch):
    output = data.folder / "model"
    if kind == "script":
        model = mlflow.pyfunc.PythonModel()
        model.predict = lambda context, model_input, params=None, answer=checksum: answer(model_input)
        mlflow.pyfunc.save_model(output, python_model=model, pip_requirements=[])
        return output
    flags = [f"--data={data.train}", f"--schema={data.schema_file}", f"--output={output}", "--model=linear"]
    if kind == "function":
        (code := data.folder / FEATURES_FOLDER).mkdir()
        (code / "features.py").write_text("def add(df): return df.assign(long=df.town.str.len())")
        monkeypatch.setattr(function, "CODE", data.folder)
        flags.append(f"--feature-function={FEATURES_FOLDER}/features.py:add")
    monkeypatch.setattr(sys, "argv", ["train", *flags, "--target=y", "--task=regression"])
    train("sklearn", None)
    return output


@pytest.mark.parametrize(("seed", "kind"), list(enumerate(["bundled", "function", "script"])))
def test_every_spelling_that_training_accepts_gets_one_answer_on_every_path(
    tmp_path, monkeypatch, seed, kind
):
    plain, varied = written(np.random.default_rng(seed), 400)
    varied.to_csv(file := tmp_path / "rows.csv", index=False)
    data = Prepared(file, reading=READING)
    scorer = Scorer(model := model_of(kind, data, monkeypatch), data.schema)
    plain.to_csv(clean := tmp_path / "plain.csv", index=False)
    expected = scorer.table_of_file(clean).prediction.to_numpy()
    held = pd.Index(plain.y).get_indexer((holdout := read_as_text(data.holdout)).y)
    logged, rows = [], varied.drop(columns="y")
    log = RequestLog(Logging(1, list(rows), ()), scorer, logged.extend)

    def by_predict(chosen):
        chosen.to_csv(file, index=False)
        return data.by_predict(scorer, file)[0].prediction

    with warnings.catch_warnings(action="error", category=UserWarning):
        answers = {
            "predict": by_predict(rows),
            "predict, one by one": [by_predict(rows[n : n + 1])[0] for n in range(25)],
            "JSON": by_the_endpoint(scorer, rows.to_json(orient="records")).prediction,
            "JSON, one by one": [
                by_the_endpoint(scorer, rows[n : n + 1].to_json(orient="records")).prediction[0]
                for n in range(25)
            ],
            "CSV": json.loads(handle_request(scorer, rows.to_csv().encode(), "text/csv", log)[1])[
                "predictions"
            ],
        }
        if kind != "script":
            answers["MLflow"] = mlflow.pyfunc.load_model(str(model)).predict(rows)
        by_the_jobs = [data.by_the_gate(scorer), check_job.model_in(model, data.schema, {})(holdout)]

    assert len(set(expected)) > 390
    for way, found in answers.items():
        np.testing.assert_allclose(found, expected[: len(found)], rtol=0, atol=1e-9, err_msg=way)
    for table in by_the_jobs:
        np.testing.assert_allclose(table.prediction, expected[held], rtol=0, atol=1e-9)
    # Monitoring compares the log's cells with those of the prepared data.
    for name, cells in pd.DataFrame(logged)[list(rows)].items():
        assert [*map(canonical, cells)] == [*map(canonical, plain[name])], name
    if kind != "script":
        assert np.corrcoef(expected, plain.y.astype(float))[0, 1] > 0.8


@pytest.mark.parametrize("name", ["whole", "day", "member"])
def test_a_word_among_values_is_refused_before_it_reaches_a_script(tmp_path, monkeypatch, name):
    _, rows = written(np.random.default_rng(0), 100)
    rows.to_csv(file := tmp_path / "rows.csv", index=False)
    data = Prepared(file, reading=READING)
    scorer = Scorer(model_of("script", data, monkeypatch), data.schema)

    status, content = handle_request(scorer, rows.assign(**{name: "soon"}).to_csv().encode(), "text/csv")

    assert status == 400
    assert re.fullmatch(
        rf"Column '{name}' should hold .*'soon'.* cannot be read.", json.loads(content)["message"]
    )


def test_a_schema_that_lacks_later_keys_reads_cells_as_its_release_did():
    schema = Schema.of({"features": ["n", "at"], "types": {"n": "number", "at": "date"}, "text": ["at"]})
    times = np.array(["2024-07-10 11:00Z", "2024-07-10 11:00"], dtype=object)

    assert schema.reading("n").read(np.array(["PT1H"], dtype=object), lambda each: each)[0].tolist() == [3600]
    assert schema.reading("at").read(times, str)[0].tolist() == ["2024-07-10 11:00:00"] * 2
    assert not schema.holds_floats("n")
    assert Schema.of({"features": ["n", "town"], "text": ["town"]}).types == {"town": "text"}


def test_classes_that_would_be_scored_as_one_are_refused():
    def problem(*cells):
        (labels := LabelCounts("y", "text")).add(cells, [20] * len(cells))
        return labels.unfit_for("classification")

    assert "'0042', '042', which are one number" in str(problem("042", "0042", "V45"))
    assert problem("042", "7", "7.0", "True", "true", "V45") is None


@pytest.mark.parametrize("model", ["extra_trees", "auto"])
def test_a_point_groups_thousands_on_every_path_where_the_comma_marks_fractions(tmp_path, monkeypatch, model):
    values = {"1.234": 1234, "1,234": 1.234, "2.345,5": 2345.5, "17,25": 17.25, "980": 980}
    cells = np.random.default_rng(0).choice(list(values), 300)
    rows = pd.DataFrame(
        {"amount": cells, "visits": np.arange(300) % 7, "y": [round(values[each]) for each in cells]}
    )
    rows.to_csv(file := tmp_path / "rows.csv", sep=";", index=False)
    data, scorer, pyfunc = trained(file, monkeypatch, model)
    asked = rows.drop(columns="y")
    answers = {
        "predict": data.by_predict(scorer, file)[0].prediction,
        "endpoint": by_the_endpoint(scorer, asked.to_json(orient="records")).prediction,
        "numbers": by_the_endpoint(
            scorer, asked.assign(amount=asked.amount.map(values)).to_json(orient="records")
        ).prediction,
        "pyfunc": pyfunc.predict(asked),
    }
    for way, found in answers.items():
        np.testing.assert_allclose(found, rows.y, atol=20, err_msg=way)
    np.testing.assert_allclose(data.by_the_gate(scorer).prediction, pd.read_csv(data.holdout).y, atol=20)


@pytest.mark.parametrize(
    ("kind", "convention", "cells", "expected"),
    [
        ("number", ",", ["12.345", "17.25"], [12.345, 17.25]),
        ("number", ",", ["12.345", "17,25"], [12345, 17.25]),
        ("number", ",", ["12,345"], [12.345]),
        ("number", ".", ["12,345", "17,25"], [12.345, 17.25]),
        ("number", ".", ["12,345"], [12345]),
        ("date", "day_first", ["01/02/2024", "12/25/2024"], [datetime(2024, 1, 2), datetime(2024, 12, 25)]),
        ("date", "day_first", ["01/02/2024"], [datetime(2024, 2, 1)]),
    ],
)
def test_cells_that_show_their_own_convention_are_read_by_it(kind, convention, cells, expected):
    reading = Schema(types={"x": kind}, conventions={"x": convention}).reading("x")

    assert reading.read(pd.Series(cells), lambda value: value)[0].tolist() == expected


def test_a_point_that_nothing_settles_is_refused_where_training_had_decimal_commas():
    reading = Schema(types={"x": "number"}, conventions={"x": ","}).reading("x")

    with pytest.raises(ValueError, match=r"'x' holds the text 12\.345"):
        reading.read(pd.Series(["12.345", "7"]), float)
    assert reading.read(pd.Series([12.345]), lambda value: value)[0].tolist() == [12.345]
