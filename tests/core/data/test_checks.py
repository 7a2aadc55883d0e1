import re
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from retrainer.core.data.checks import check_data
from retrainer.core.data.comparability import row_matching
from retrainer.core.errors import UsageError
from retrainer.core.records import ModelVersion
from retrainer.programs.prepare import profiling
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
    project.write_spec(split={"detect_time": False})
    assert text in warnings(project, frame, "data.checks.leaks=warn")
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


LEFT, SOURCE = BASE["churn"] == "yes", np.random.default_rng(1)
AMOUNT = BASE.assign(churn=(100 + 20 * BASE["usage"] + SOURCE.normal(0, 9, 1000)).round(2))
CALLS = pd.Series([f"called us about their bill, ticket {n}" for n in range(1000)])
CODES = SOURCE.integers(0, 8, 1000)


@pytest.mark.parametrize(
    ("frame", "proof"),
    [
        (
            BASE.assign(reason=np.where(LEFT, SOURCE.choice(["price", "moved"], 1000), "")),
            "blanks of 'reason'",
        ),
        (BASE.assign(reason=np.where(LEFT & (BASE["visits"] > 12), "moved", "")), "blanks of 'reason'"),
        (BASE.assign(renewal=BASE["visits"].mask(LEFT)), "blanks of 'renewal'"),
        (
            AMOUNT.assign(churn=AMOUNT["churn"] * LEFT, claimed=np.where(LEFT, "2024-05-01", "")),
            "blanks of 'claimed'",
        ),
        (BASE.assign(closed=np.where(LEFT, "2024-03-01", "9999-12-31")), "blanks of 'closed'"),
        (
            BASE.assign(status=np.where(BASE["visits"] == 0, "", np.where(LEFT, "gone", "here"))),
            "recoded copy",
        ),
        (
            BASE.assign(status=np.array(["active", "trial", "cancelled", "expired"])[2 * LEFT + CODES % 2]),
            "recoded copy",
        ),
        (AMOUNT.assign(net=AMOUNT["churn"] - BASE["visits"] / 10), "exact sum"),
        (BASE.assign(flag=LEFT * 7), "'flag' is a recoded copy"),
        (BASE.assign(refund=LEFT * (1 + BASE["visits"])), "'refund' is a recoded copy"),
        (BASE.assign(churn=CODES, letter=np.array(list("qwertzui"))[CODES]), "'letter' is a recoded copy"),
        (AMOUNT.assign(logged=-np.log(AMOUNT["churn"]).round(3)), "'logged' is a recoded copy"),
        (AMOUNT.assign(net=AMOUNT["churn"] - 5 * BASE["visits"]), "exact sum"),
        (
            BASE.assign(
                note=CALLS + np.where(LEFT, SOURCE.choice([" and cancelled", " and quit"], 1000), "")
            ),
            "words such as",
        ),
    ],
)
def test_a_proven_leak_stops_the_first_run_with_a_way_to_go_on(project, frame, proof):
    with pytest.raises(UsageError, match=f"(?s){proof}.*--set data.checks.leaks=warn"):
        warnings(project, frame)
    assert proof in warnings(project, frame, "data.checks.leaks=warn")
    assert proof in warnings(project, frame, versions=[version(project, frame[:900])])


@pytest.mark.parametrize(
    "frame",
    [
        BASE.assign(code=np.array(list("qwertzui"))[CODES], churn=CODES * 30 + SOURCE.normal(size=1000)),
        BASE.assign(code=CODES, churn=CODES * 30 + SOURCE.normal(size=1000)),
        BASE.assign(code=np.array(list("qwertzui"))[CODES], churn=CODES % 2),
        BASE.assign(churn=100 * BASE["usage"] + SOURCE.normal(size=1000)),
        BASE.assign(churn=BASE["usage"] > 0),
        BASE.assign(churn=BASE["usage"] > 1.5, voucher=np.where(BASE["usage"] < 0, "given", "")),
        pd.DataFrame({"note": CALLS + np.where(LEFT, " and cancelled", ""), "churn": LEFT}),
    ],
)
def test_one_honest_column_that_explains_nearly_everything_stops_nothing(project, frame):
    assert "likely leak:" not in warnings(project, frame)
    assert "likely leak:" not in warnings(project, frame, versions=[version(project, frame[:100])])


def test_an_export_that_has_lost_its_newest_rows_is_stopped_in_any_order(project):
    frame = BASE.assign(day=days(BASE))
    with pytest.raises(UsageError, match="The latest by 'day' are gone"):
        warnings(project, frame[:700].sample(frac=1, random_state=0), versions=[version(project, frame)])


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


def test_another_dialect_moves_no_row_and_another_reading_is_another_split(project):
    frame = BASE.assign(day=pd.date_range("2020-01-01", periods=1000))
    champion = version(project, frame)
    before = (project.home / "datasets" / champion.lineage.data.id / "holdout.csv").read_bytes()
    saved = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y", "encoding": "utf-16"}
    frame.to_csv(project.data_file, **saved)
    data = dataset(project, champion=champion)
    assert (project.home / "datasets" / data.id / "holdout.csv").read_bytes() == before
    german = champion.model_copy(update={"lineage": lineage(data, "churn-train-b-1")})
    assert row_matching(champion.lineage.data, data) is None
    assert row_matching(data, dataset(project, "data.types={day: text}", champion=german))


def test_declaring_another_decimal_mark_than_was_assumed_is_another_split(project):
    champion = version(project, BASE.assign(usage=[f"{n % 90 + 1}.{n:03}" for n in range(1000)]))
    same, other = (dataset(project, f"data.decimal={mark}", champion=champion) for mark in ".,")
    assert row_matching(champion.lineage.data, same) is None
    assert row_matching(champion.lineage.data, other)["columns"] == ["plan", "visits"]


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
