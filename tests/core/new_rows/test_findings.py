"""Real splits, a real model and the check job's own code, without a job."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from retrainer.core.jobs.kinds.check import checking_request
from retrainer.core.new_rows.batch import batch_from
from retrainer.core.new_rows.findings import findings_in
from retrainer.core.new_rows.review import score_of, standing_of
from retrainer.core.records import ChampionOnNewRows, Compute, NewRows
from retrainer.programs.check_job import columns_of
from retrainer.programs.checks.evidence import Evidence
from retrainer.programs.checks.measure import measure
from retrainer.programs.checks.sampling import draw_samples
from retrainer.programs.common.clean_csv import CsvTable
from retrainer.programs.common.date_parts import is_date_part
from retrainer.programs.scoring.predictions import predictions_of
from tests.batches import broken_feed, flipped, orders, partly
from tests.project import Project
from tests.records import dataset, lineage

OLD, NEW = orders(3000), orders(900, 150)
LAST_THIRD, RANDOM_THIRD = np.arange(900) >= 600, np.random.default_rng(0).random(900) < 1 / 3
NUMBERS = ["usage", "price", "noise"]


class Champion:
    def __init__(self, folder, target, without=(), rows=OLD):
        self.project, self.target = Project(folder), target
        self._without = [*without, {"churn": "spend", "spend": "churn"}[target]]
        self.metric = {"churn": "roc_auc", "spend": "rmse"}[target]
        self.project.write_spec(data={"path": "data.csv", "target": target})
        self.data, parts = self._prepared(rows)
        rows = pd.read_csv(parts / "train.csv")
        encoder = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore"), ["plan", "channel"]), ("passthrough", NUMBERS)
        )
        family = HistGradientBoostingClassifier if target == "churn" else HistGradientBoostingRegressor
        self._model = make_pipeline(encoder, family(max_iter=40, max_depth=3)).fit(rows, rows[target])

    def _prepared(self, rows):
        self.project.write_data(rows.drop(columns=self._without))
        data = dataset(self.project)
        return data, self.project.home / "datasets" / data.id

    def _predict(self, rows):
        return predictions_of(self._model, rows.assign(**{n: pd.to_numeric(rows[n]) for n in NUMBERS}))

    def batch(self, *pieces):
        (data, now), then = self._prepared(pd.concat(pieces)), self.project.home / "datasets" / self.data.id
        here = Compute(name="here", max_jobs=1, has_gpu=False)
        request = checking_request(self.project.spec(), lineage(self.data, "m"), data, here)
        parts = [CsvTable([each / "train.csv", each / "holdout.csv"]) for each in (then, now)]
        schemas = [json.loads((each / "schema.json").read_text()) for each in (then, now)]
        columns = columns_of(*schemas, json.loads(request.settings["roles"]), *parts)
        outputs = self.project.folder / data.id
        measure(draw_samples(*parts, columns), columns, self._predict, self._predict).write(outputs)
        return batch_from(Evidence.read(outputs), classes=self.target == "churn")

    def findings(self, *pieces):
        batch = self.batch(*pieces)
        return findings_in(batch, np.arange(len(batch.marks)), self.data)

    def vanished(self, rows):
        return self.batch(rows).summary["vanished"]

    def standing(self, new, floor=None, earlier=()):
        batch = self.batch(OLD, new)
        scores = (score_of(each, self.metric) for each in (batch.new, batch.reference))
        return NewRows(job="check", **standing_of(*scores, len(new), floor, earlier))


@pytest.fixture(scope="module")
def churn(tmp_path_factory):
    return Champion(tmp_path_factory.mktemp("churn"), "churn")


@pytest.fixture(scope="module")
def spend(tmp_path_factory):
    return Champion(tmp_path_factory.mktemp("spend"), "spend")


def shuffled(rows):
    return rows.assign(
        **{name: np.random.default_rng(0).permutation(rows[name]) for name in ("churn", "spend")}
    )


@pytest.mark.parametrize(
    ("target", "new", "said"),
    [
        ("churn", flipped(NEW), "the 900 new rows ('day' from 2025-05-31 to 2025-07-14)"),
        ("churn", partly(flipped, NEW, LAST_THIRD), "to 2025-07-14), the champion's predictions rank"),
        ("churn", flipped(NEW).assign(price=np.nan), "backwards"),
        ("churn", partly(flipped, NEW, NEW["plan"] == "pro"), "backwards"),
        ("churn", shuffled(NEW), "no longer rank 'churn'"),
        ("churn", NEW.assign(churn="no"), "'churn' is always 'no'"),
        ("churn", NEW.assign(churn=NEW["churn"].where(~RANDOM_THIRD, NEW["churn"].str[0])), "'n', 'y'"),
        ("spend", NEW.assign(spend=NEW["spend"] * 100), "another unit"),
        ("spend", NEW.assign(spend=NEW["spend"] / np.where(LAST_THIRD, 100, 1)), "another unit"),
        ("spend", NEW.assign(spend=NEW["spend"] * 100)[:8], "another unit"),
        ("spend", NEW.assign(spend=NEW["spend"] * np.where(np.arange(900) == 450, 100, 1)), "another unit"),
        ("spend", partly(shuffled, NEW, RANDOM_THIRD), "partly noise"),
    ],
)
def test_bad_labels_are_found_and_their_rows_named(request, target, new, said):
    found = request.getfixturevalue(target).findings(OLD, new)[0]
    assert (found.check, said in found.text) == ("new_labels", True), found.text


@pytest.mark.parametrize("target", ["churn", "spend"])
def test_sound_rows_pass_however_few_and_however_sorted(request, target):
    champion = request.getfixturevalue(target)
    for seed, rows in enumerate((1, 25, 200, 1500)):
        assert champion.findings(OLD, orders(rows, 150, seed=seed + 1)) == []
    for column in (target, "usage"):
        assert champion.findings(OLD, NEW.assign(day=NEW["day"].max()).sort_values(column)) == []


def test_a_change_in_the_world_that_can_be_learned_is_not_stopped(churn):
    turned = NEW.assign(churn=np.where(NEW["usage"] + NEW["noise"] > 0, "yes", "no"))
    assert churn.standing(turned).champion.score == pytest.approx(0.73, abs=0.05)
    assert churn.findings(OLD, turned) == []


def test_only_rows_that_were_added_or_changed_are_new(churn):
    assert churn.batch(OLD.sample(frac=1, random_state=0).iloc[:, ::-1]).summary["rows"] == 0
    assert churn.batch(OLD[500:], NEW, OLD[-10:]).summary["rows"] == 910


def test_labels_that_arrive_late_pass_and_old_labels_that_flipped_do_not(churn, tmp_path):
    assert "old rows among which labels changed" in churn.findings(OLD[:2700], flipped(OLD[2700:]))[0].text
    spoiled = (OLD["plan"] == "pro") & (np.arange(3000) % 10 < 8)
    assert "Where 'plan' is 'pro'" in churn.findings(partly(flipped, OLD, spoiled), NEW[:100])[0].text
    # The rows around a correction do not dilute the appended ones.
    corrected = partly(flipped, OLD, np.arange(3000) % 17 == 0)
    assert [len(churn.findings(corrected, new[:100])) for new in (NEW, flipped(NEW))] == [0, 1]
    early = OLD.assign(churn=OLD["churn"].mask((np.arange(3000) > 2700) & (np.arange(3000) % 3 > 0), "no"))
    assert Champion(tmp_path, "churn", rows=early).findings(OLD, NEW) == []


def test_with_no_date_rows_are_named_by_their_place(tmp_path):
    (found,) = Champion(tmp_path, "churn", without=["day"]).findings(OLD, partly(flipped, NEW, LAST_THIRD))
    assert "to 900, in file order" in found.text


def test_a_broken_feed_names_each_column_and_is_not_blamed_on_the_labels(churn):
    (found,) = churn.findings(OLD, broken_feed(NEW))
    assert (found.check, found.harmful) == ("new_inputs", True)
    for said in ("'usage' is blank", "'price' is far above", "'plan' has values", "'channel' has values"):
        assert said in found.text


def test_odd_inputs_are_harmful_while_they_last_or_if_many_and_count_only_if_they_matter(churn):
    place = np.arange(900)
    outages = (place < 100, place >= 800, place < 300)
    found = [churn.findings(OLD, partly(broken_feed, NEW, rows))[0].harmful for rows in outages]
    assert found == [False, True, True]
    assert churn.findings(OLD, NEW.assign(noise=np.nan)) == []


def test_a_recoded_column_is_harmful_although_the_champion_does_well_on_the_new_codes(tmp_path):
    def banded(rows, shift=0):
        return rows.assign(usage=(rows["usage"] > rows["usage"].quantile(0.3)).astype(int) + shift)

    (found,) = Champion(tmp_path, "churn", rows=banded(OLD)).findings(banded(OLD), banded(NEW, shift=1))
    assert (found.check, found.harmful) == ("new_inputs", True)


@pytest.mark.parametrize(
    ("month", "said"), [(np.nan, "'month' is blank"), (NEW["month"] * 60, "no calendar has")]
)
def test_a_season_excuses_a_calendar_columns_drift_but_no_blank_or_impossible_value(churn, month, said):
    assert churn.batch(OLD, NEW).summary["anomalies"] == []
    (found,) = churn.findings(OLD, NEW.assign(month=month, usage=np.nan))
    assert said in found.text


def test_values_that_age_out_have_not_vanished_and_no_weekday_is_new(tmp_path):
    rows = OLD.assign(campaign="c" + (OLD.index // 200).astype(str), weekday=OLD["day"].dt.day_name())
    champion = Champion(tmp_path, "churn", rows=rows)
    assert champion.vanished(rows[600:]) == {}
    (odd,) = champion.batch(rows, NEW.assign(campaign="c1", weekday="unknown")).summary["anomalies"]
    assert (odd["column"], odd["kind"]) == ("weekday", "codes")


def test_groups_that_vanish_from_a_shrunken_export_are_found(churn):
    assert churn.vanished(OLD[OLD["plan"] != "pro"]) == {"plan": 1}
    assert churn.vanished(pd.concat([OLD, NEW]).query("plan != 'pro'")) == {"plan": 1}
    assert churn.vanished(OLD.sample(frac=0.6, random_state=0)) == churn.vanished(OLD[1000:]) == {}


def test_drift_is_that_of_the_new_rows_and_leaves_out_dates_and_their_parts(churn):
    drift = churn.batch(OLD, NEW[:200].assign(price=NEW["price"] * 100)).summary["drift"]
    assert (drift.pop("price"), max(drift.values()) < 0.15) == (1, True)
    assert not {"day", "month"} & set(drift)


@pytest.mark.parametrize(
    ("name", "high", "expected"),
    [
        ("mnth", 12, True),
        ("arrival_date_week_number", 53, True),
        ("DayOfWeek", 7, True),
        ("arrival_day_of_month", 31, True),
        ("tenure_month", 72, False),
        ("hours-per-week", 40, False),
        ("visits_last_month", 9, False),
        ("monthly_charges", 9, False),
    ],
)
def test_parts_of_dates_are_known_by_name_and_range(name, high, expected):
    assert is_date_part(name, 1, high) is expected


def test_a_leak_in_only_some_rows_is_found(churn, spend):
    reason = np.where((NEW["churn"] == "yes") & RANDOM_THIRD, "moved", "")
    assert churn.batch(OLD, NEW.assign(reason=reason, region=NEW["plan"])).summary["leaks"] == ["reason"]
    overwritten = NEW.assign(noise=NEW["noise"].where(~LAST_THIRD, NEW["spend"]))
    assert spend.batch(OLD, overwritten).summary["leaks"] == ["noise"]


def test_a_clear_fall_or_a_missed_floor_is_a_notice(churn):
    assert churn.standing(NEW).notice == ""
    assert "misses promote.floor (0.99)" in churn.standing(NEW, floor=0.99).notice
    fallen = churn.standing(broken_feed(NEW))
    assert (fallen.champion.degraded, fallen.champion.expected > 0.9) == (True, True)


def test_what_is_expected_comes_from_earlier_periods_once_there_are_some(churn):
    def periods(*scores):
        return [
            NewRows(
                job="j",
                skill=2 * s - 1,
                champion=ChampionOnNewRows(rows=9, score=s, expected=1, metric="roc_auc"),
            )
            for s in scores
        ]

    a_little = partly(shuffled, NEW, RANDOM_THIRD)
    assert not churn.standing(a_little).champion.degraded
    assert "from earlier periods" in churn.standing(a_little, earlier=periods(0.94, 0.95, 0.96)).notice
    usual = churn.standing(partly(shuffled, NEW, ~RANDOM_THIRD), earlier=periods(0.6, 0.65, 0.7)).champion
    assert (usual.expected, usual.degraded) == (0.65, False)
