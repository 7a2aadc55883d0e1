import re
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from retrainer.core.checks.data import check_data
from retrainer.core.errors import UsageError
from retrainer.core.evaluation.comparability import why_incomparable
from retrainer.core.records import ModelVersion
from retrainer.training.prepare import profiling
from tests.project import customers
from tests.records import dataset, lineage

BASE = customers(1000)


def version(project, frame, number=1):
    project.write_data(frame)
    trained = lineage(dataset(project), "churn-train-a-1")
    return ModelVersion(name="churn", version=number, path=None, created=datetime.now(UTC), lineage=trained)


def warnings(project, frame, *overrides, versions=()):
    project.write_data(frame)
    data = dataset(project, *overrides, champion=versions[-1] if versions else None)
    return "\n".join(check_data(project.spec(*overrides), data, versions))


def days(frame):
    return pd.date_range("2020-01-01", periods=len(frame)).strftime("%d %b %Y")


@pytest.mark.parametrize(
    ("check", "frame", "text"),
    [
        ("leaks", BASE.assign(left=BASE["churn"].map({"yes": "gone", "no": "here"})), "from 'left' alone"),
        ("leaks", BASE.assign(refund=BASE["usage"].where(BASE["churn"] == "yes")), "from 'refund' alone"),
        ("leaks", BASE.assign(churn=BASE["usage"] * 3 + BASE["visits"]), "'usage', 'visits' together"),
        ("leaks", BASE.assign(churn=np.exp(BASE["usage"])), "from 'usage' alone"),
        ("leaks", BASE.assign(churn=BASE["usage"] + BASE["visits"], visits=BASE["visits"][1:]), "together"),
        ("leaks", BASE.assign(left=BASE["churn"].map({"yes": "2024-01-31"})), "from 'left' alone"),
        ("leaks", BASE.assign(churn=["a", "b"] * 500, copy=["x", "y"] * 500), "from 'copy' alone"),
        ("duplicates", pd.concat([BASE, BASE[:7]]), "7 of 1,007 rows are duplicates"),
        ("rare_classes", BASE.assign(churn=["paused"] * 3 + list(BASE["churn"][3:])), "'paused'"),
        ("time_order", BASE.assign(day=days(BASE)[::-1]), "time order, by 'day'"),
    ],
)
def test_each_check_of_the_data_alone_warns_stops_or_is_ignored(project, check, frame, text):
    assert text in warnings(project, frame)
    assert text not in warnings(project, frame, f"data.checks.{check}=ignore")
    with pytest.raises(UsageError, match=text):
        warnings(project, frame, f"data.checks.{check}=stop")


@pytest.mark.parametrize(
    ("check", "frame", "text", "stops"),
    [
        ("missing_columns", BASE.drop(columns="plan"), "lacks columns .* 'plan'", True),
        ("row_count", customers(400, 1), "400 rows .* had 1,000", True),
        ("row_count", BASE[:990], "first rows", True),
        ("row_count", pd.concat([BASE[:799], BASE[799:800].assign(visits=99)]), "first rows", True),
        ("new_columns", BASE.assign(region=["n", "s"] * 500), "had not: 'region'", False),
        ("retyped_columns", BASE.assign(visits="v" + BASE["visits"].astype(str)), "number to text", False),
        ("blanks", BASE.assign(visits=BASE["visits"][300:]), "'visits' from 0% to 30%", False),
        ("drift", BASE.assign(usage=BASE["usage"] + 1), r"'usage' by 0\.[34]", False),
        ("drift", BASE.replace({"plan": {"pro": "max"}}), r"'plan' by 0\.3", False),
    ],
)
def test_each_check_against_the_champion_has_its_default_and_can_be_changed(
    project, check, frame, text, stops
):
    versions = [version(project, BASE)]
    stop, warn = ([f"data.checks.{check}={action}"] for action in ("stop", "warn"))
    with pytest.raises(UsageError, match=f"(?s){text}.*data.checks.{check}=warn"):
        warnings(project, frame, *([] if stops else stop), versions=versions)
    assert re.search(text, warnings(project, frame, *(warn if stops else []), versions=versions))


def test_more_of_the_same_data_raises_nothing(project):
    for seed in range(1, 13):
        rows = [60, 1000][seed % 2]
        versions = [
            version(project, customers(rows, seed).assign(town=np.arange(rows) % 45).astype({"town": str}))
        ]
        fresh = customers(int(rows * 0.8), seed + 100)
        fresh = fresh.assign(town=np.random.default_rng(seed).integers(0, 45, len(fresh))).rename(
            columns=str.upper
        )
        assert warnings(project, fresh.iloc[:, ::-1], versions=versions) == "", seed


def test_data_that_a_version_was_trained_on_is_not_truncated(project):
    versions = [version(project, BASE[:300]), version(project, BASE, 2)]
    assert warnings(project, BASE[:300], versions=versions) == ""


def test_identifiers_and_constants_are_left_out_and_may_go_missing(project):
    frame = BASE.assign(code=[f"c{n}" for n in range(1000)], userId=range(5000, 4000, -1), same=1)
    frame.insert(0, "n", range(1000))
    project.write_spec(split={"detect_key": False})
    assert "'n', 'code', 'userId': left out as identifiers" in warnings(project, frame)
    assert dataset(project).unused == ("n", "code", "userId", "same")
    assert dataset(project, "data.types={n: number}").unused == ("code", "userId", "same")
    assert warnings(project, BASE, versions=[version(project, frame)]) == ""


def test_another_dialect_moves_no_row_and_another_reading_is_incomparable(project):
    frame = BASE.assign(day=pd.date_range("2020-01-01", periods=1000))
    champion = version(project, frame)
    before = (project.home / "datasets" / champion.lineage.data.id / "holdout.csv").read_bytes()
    saved = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "encoding": "utf-16"}
    frame.to_csv(project.data_file, **saved)
    data = dataset(project, champion=champion)
    assert (project.home / "datasets" / data.id / "holdout.csv").read_bytes() == before
    german = champion.model_copy(update={"lineage": lineage(data, "churn-train-b-1")})
    assert why_incomparable(champion, data) is None
    assert "read differently" in why_incomparable(
        german, dataset(project, "data.types={day: text}", champion=german)
    )


def test_declaring_another_decimal_mark_than_was_assumed_is_incomparable(project):
    champion = version(project, BASE.assign(usage=[f"{n % 90 + 1}.{n:03}" for n in range(1000)]))
    assert why_incomparable(champion, dataset(project, "data.decimal=.", champion=champion)) is None
    assert "read differently" in why_incomparable(
        champion, dataset(project, "data.decimal=,", champion=champion)
    )


def test_many_duplicates_are_estimated(project, monkeypatch):
    monkeypatch.setattr(profiling, "_MAX_HASHES", 2000)
    found = re.search(r"About ([\d,]+) of", warnings(project, pd.concat([customers(4000)] * 2)))
    assert int(found[1].replace(",", "")) == pytest.approx(4000, rel=0.15)


def test_parts_of_dates_are_not_drift(project):
    def prepared(value):
        project.write_data(
            customers().assign(mnth=value + np.arange(300) % 2, stock=value + np.arange(300) % 2)
        )
        return dataset(project)

    champion = ModelVersion(
        name="churn", version=1, path=None, created=datetime.now(UTC), lineage=lineage(prepared(1), "m")
    )
    (warning,) = [each for each in check_data(project.spec(), prepared(7), [champion]) if "drifted" in each]
    assert ("'stock'" in warning, "'mnth'" in warning) == (True, False)
