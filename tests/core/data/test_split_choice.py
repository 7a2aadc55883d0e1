"""With only a name and data, the split follows the data."""

from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from benchmarks.public_data import FILES
from retrainer.core.data.checks import check_data
from retrainer.core.monitoring.scoring_code import key_of
from retrainer.core.records import ModelVersion
from retrainer.programs.common.errors import InputError
from tests.project import customers
from tests.records import dataset, lineage

SOURCE, ROWS = np.random.default_rng(0), 2000
BASE = customers(ROWS)
DAYS = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) // 10, "D"))
SCATTERED = pd.Series(SOURCE.permutation(DAYS))
BORN = pd.Series(pd.Timestamp("1945-01-01") + pd.to_timedelta(SOURCE.integers(0, 22_000, ROWS), "D"))
SOME = SOURCE.random(ROWS)


def prepared(project, frame, *overrides, shuffled=True, after=None, **more):
    project.write_data(frame.sample(frac=1, random_state=0) if shuffled else frame)
    champion = after and ModelVersion(
        name="churn", version=1, path=None, created=datetime.now(UTC), lineage=lineage(after, "job")
    )
    data = dataset(project, *overrides, champion=champion, **more)
    assert data.train_rows + data.holdout_rows == len(frame)
    return data


@pytest.mark.parametrize(
    ("columns", "overrides", "time"),
    [
        ({"day": DAYS}, [], "day"),
        ({"day": DAYS.dt.strftime("%d.%m.%Y")}, ["data.drop=[day]"], "day"),
        ({"day": DAYS.mask(SOME < 0.02)}, [], "day"),
        ({"day": DAYS.astype(str).mask(SOME < 0.02, "9999-12-31")}, [], "day"),
        ({"order_date": DAYS.dt.strftime("%Y%m%d")}, [], "order_date"),
        ({"created_at": DAYS.astype("int64") // 10**9}, [], "created_at"),
        ({"since": pd.date_range("1960-01-01", periods=ROWS // 4, freq="MS").repeat(4)}, [], "since"),
        ({"dob": BORN, "last_login": SCATTERED, "day": DAYS}, [], "day"),
        ({"date_created": DAYS.dt.strftime("%Y%m%d").mask(SOME < 0.01, "0")}, [], "date_created"),
        ({"sale_date": BORN}, [], "sale_date"),
        ({"year": 2001 + np.arange(ROWS) // 400, "month": np.arange(ROWS) % 12 + 1}, [], "year"),
        ({"year": 2001 + np.arange(ROWS) // 400}, [], None),
        ({"updated_at": DAYS}, [], None),
        ({"DateOfBirth": SCATTERED}, [], None),
        ({"d": BORN}, [], None),
        ({"seen": DAYS.mask(SOME < 0.3)}, [], None),
        ({"seen": DAYS.astype(str).mask(SOME < 0.3, "1900-01-01")}, [], None),
        ({"seen": DAYS.astype(str).mask(SOME < 0.3, "2000-01-01")}, [], None),
        ({"exported": "2024-05-01"}, [], None),
        ({"time": SOURCE.integers(1, 4000, ROWS)}, [], None),
        ({"day": DAYS}, ["split.detect_time=false"], None),
        ({"day": DAYS}, ["split.key=visits"], None),
    ],
)
def test_rows_are_split_by_their_time_and_by_no_other_date(project, columns, overrides, time):
    data = prepared(project, BASE.assign(**columns), *overrides)
    assert data.preparation.rule.time == time
    assert time is None or data.holdout_rows == pytest.approx(400, abs=15)
    assert "time_order" not in data.findings


def test_the_holdout_is_sized_by_rows_and_a_routine_one_by_the_new_rows(project):
    # One early row makes most of the span.
    rows = customers(5000).assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(5000) // 10, "D")
    )
    rows.loc[0, "day"] = pd.Timestamp("2015-01-01")
    first = prepared(project, rows[:4000])
    sizes = [
        prepared(project, each, after=first).holdout_rows
        for each in (rows[:4800], rows[800:4800], rows[:4020], rows[:4000][::-1])
    ]
    assert (first.holdout_rows, sizes) == (800, [640, 640, 200, 800])
    assert prepared(project, rows[:4800], "split.fraction=0.25", after=first).holdout_rows == 1200
    assert (
        prepared(project, rows[:4800], "split.time=day", "split.window=10d", after=first).holdout_rows == 100
    )


def test_a_few_rows_of_a_new_day_or_of_the_far_future_are_not_the_holdout(project):
    rows = BASE.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROWS) // 300, "D"))
    assert prepared(project, rows[:1804], after=prepared(project, rows[:1800])).holdout_rows == 304
    slipped = prepared(project, BASE.assign(day=DAYS.mask(np.arange(ROWS) < 3, pd.Timestamp("2052-01-01"))))
    assert slipped.refit_until == DAYS.max().timestamp()


def test_a_changed_recipe_is_cut_where_an_earlier_model_stopped(project):
    first = prepared(project, (rows := BASE.assign(day=DAYS))[:1900])
    stops = [first.refit_until, first.trained_until]
    assert prepared(project, rows, after=first, rival_cutoffs=stops).trained_until == first.trained_until


def test_the_holdout_grows_until_it_has_some_of_a_rare_class(project):
    rare = BASE.assign(day=DAYS, churn=np.where(np.arange(ROWS) % 50 == 0, "yes", "no"))
    data = prepared(project, rare, after=prepared(project, rare[:1990]))
    assert data.labels["yes"] - data.train_labels["yes"] == 10


def test_of_several_dates_the_new_rows_show_which_one_moves_forward(project):
    rows = BASE.assign(joined=SCATTERED, ordered=DAYS)
    first = prepared(project, rows[:1500])
    assert [each.preparation.rule.time for each in (first, prepared(project, rows, after=first))] == [
        "joined",
        "ordered",
    ]


def test_rows_that_still_lack_their_outcomes_are_not_the_holdout_but_a_low_season_is(project):
    age = 1 - np.arange(ROWS) / ROWS
    early = prepared(project, BASE.assign(signed_up=DAYS, churn=0.6 * age > SOME), shuffled=False)
    assert (early.preparation.rule.time, "lack their outcomes" in early.notes[-1], early.findings) == (
        None,
        True,
        {},
    )
    seasonal = BASE.assign(day=DAYS, churn=0.3 - 0.25 * np.cos(4 * np.pi * age) > SOME)
    fading = BASE.assign(day=DAYS, churn=100 * age**2 + SOME)
    assert [prepared(project, each).preparation.rule.time for each in (seasonal, fading)] == ["day", "day"]


def test_a_champions_time_stays_when_a_batch_has_one_label(project):
    rows = BASE.assign(day=DAYS, churn=BASE["churn"].mask(np.arange(ROWS) >= 1700, "no"))
    assert prepared(project, rows, after=prepared(project, rows[:1700])).preparation.rule.time == "day"


def visits(name, count=200, each=10, steady=True):
    source = np.random.default_rng(1)
    owner = np.arange(count).repeat(each)
    age, height, own = source.normal(size=(3, count))[:, owner]
    rows = pd.DataFrame({name: [f"E-{n}" for n in owner], "dose": source.normal(size=len(owner)).round(3)})
    rows = rows.assign(age=(55 + 12 * age).round(), height=(170 + 9 * height).round(1)) if steady else rows
    return rows.assign(churn=np.where(3 * own + age + rows["dose"] > 0, "yes", "no"))


@pytest.mark.parametrize(
    ("frame", "shuffled", "key"),
    [
        (visits("patient"), True, "patient"),
        (visits("patient", steady=False), True, "patient"),
        (visits("Subject").assign(Subject=np.arange(200).repeat(10)), True, "Subject"),
        (visits("tier"), False, "tier"),
        (visits("patient", 12_000, 5), True, "patient"),
        (
            visits("pid", steady=False).assign(
                dose=np.arange(ROWS) // 10 + SOME / 2, churn=SOME[:200].round().repeat(10)
            ),
            False,
            "pid",
        ),
        (visits("sku", steady=False).assign(churn=SOME[:200].round().repeat(10)), True, None),
        (visits("town", 800), True, None),
        (visits("town", 800), False, None),
        (visits("ort", 800, steady=False), True, None),
        (visits("ort", 800, steady=False).assign(land=np.arange(8000) // 1000), True, None),
        (visits("tier").assign(churn=BASE["churn"], dose=BASE["usage"]), True, None),
    ],
)
def test_without_a_time_an_entity_is_found_by_its_values(project, frame, shuffled, key):
    rule = prepared(project, frame, shuffled=shuffled).preparation.rule
    assert (rule.columns[0] if rule.by_key else None) == key


def test_if_nothing_shows_whether_new_entities_come_the_run_asks_once(project):
    with pytest.raises(InputError, match="new ones") as raised:
        prepared(project, visits("tier"))
    assert "split.key to 'tier'" in raised.value.remedy
    answers = ("split.key=tier", "data.types.tier=category")
    assert [prepared(project, visits("tier"), each).preparation.rule.by_key for each in answers] == [
        True,
        False,
    ]


@pytest.mark.parametrize("frame", [visits("patient"), BASE.assign(day=DAYS)])
def test_a_detected_key_stays_the_key_for_monitoring(project, frame):
    frame = frame.assign(visit_id=np.arange(ROWS) + 5000)
    first = prepared(project, frame[:1800])
    later = prepared(project, frame, after=first)
    assert later.preparation.rule.time or later.preparation.rule.columns == ("patient",)
    assert [key_of(project.spec("monitor=true"), each) for each in (first, later)] == [("visit_id",)] * 2


@pytest.mark.parametrize(
    ("frame", "line", "said"),
    [
        (BASE.assign(day=DAYS), "  time: day", "by time ('day')"),
        (visits("patient"), "  key: patient", "by 'patient'"),
        (BASE, "  fraction: 0.2", "at random"),
    ],
)
def test_init_writes_the_split_that_it_chose_and_plan_names_it(project, cli, frame, line, said):
    project.write_data(frame)
    code, output, errors = cli(
        "init", project.data_file, "--target=churn", "--force", "--spec", project.spec_file
    )
    assert (code, said in output, line in project.spec_file.read_text(), "split is random" in errors) == (
        0,
        True,
        True,
        False,
    )
    assert f"held out {said}" in cli("plan", "--json", "--spec", project.spec_file)[1]


@pytest.mark.parametrize("name", FILES)
def test_no_ordinary_public_table_is_stopped_with_a_question(project, shared_data, name):
    target, _, leaks = FILES[name]
    project.write_spec(data={"path": str(shared_data / name), "target": target, "drop": leaks})
    assert not [each for each in check_data(project.spec(), dataset(project), []) if "time order" in each]
