"""The gate, `predict`, the endpoint and plain MLflow give a row the same answer, whatever its types."""

import base64
import json
import sys
import uuid
import warnings
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from retrainer.core.data.sql.typed_rows import write_rows
from retrainer.training.common.errors import InputError
from retrainer.training.dataset.target import Labels
from retrainer.training.fit.main import train
from retrainer.training.scoring.scorer import Scorer
from retrainer.training.serving.handler import handle_request
from tests.scoring import Prepared, by_the_endpoint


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


CODES = ["042", "0042", "42", "345.1", "345.10", "V45"]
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


def test_classes_that_would_be_scored_as_one_are_refused():
    def problem(*cells):
        (labels := Labels("y", "text")).add(cells, [20] * len(cells))
        return labels.unfit_for("classification")

    assert "'0042', '042', which are one number" in str(problem("042", "0042", "V45"))
    assert problem("042", "7", "7.0", "True", "true", "V45") is None
