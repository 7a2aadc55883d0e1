"""Real splits and real fits, without jobs: neither model trained on a row that it is judged on."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from retrainer.core.data.comparability import row_matching, why_incomparable
from retrainer.core.errors import UsageError
from retrainer.core.gate.comparisons import evidence_of
from retrainer.core.gate.load_predictions import encode_predictions, holdout_of, new_since, unseen_by
from retrainer.core.gate.recipe import Change
from retrainer.core.gate.verdicts import verdict_on
from retrainer.core.lifecycle.preflight import check_against_data
from retrainer.core.records import ModelVersion
from retrainer.core.spec.sections.promote import Promote
from retrainer.programs.checks.unseen_rows import unseen_rows
from retrainer.programs.common.errors import InputError
from retrainer.programs.dataset.split_hash import newest_rows
from retrainer.programs.scoring.predictions import predictions_of
from tests.project import customers
from tests.records import dataset, lineage


class Retrain:
    """One version of the data, as a run prepares it."""

    def __init__(self, project, frame, *overrides, after=None):
        project.write_data(frame)
        self.data, self._resources = (
            dataset(project, *overrides, champion=after and after.version),
            project.workspace.resources,
        )
        self.parts = parts = project.home / "datasets" / self.data.id
        self.train, self.held = (pd.read_csv(parts / f"{part}.csv") for part in ("train", "holdout"))
        trained = lineage(self.data, "churn-train-a-1")
        self.version = ModelVersion(
            name="churn", version=1, path=None, created=datetime.now(UTC), lineage=trained
        )

    def fit(self, model, rows=slice(None)):
        return model.fit(self.train[rows][["usage", "visits"]], self.train[rows]["churn"])

    def judged_rows(self, champion):
        assert why_incomparable(champion.version, self.data) is None
        if matching := row_matching(champion.data, self.data):
            return self.held[
                unseen_rows(champion.parts / "train.csv", self.parts / "holdout.csv", "churn", matching)
            ]
        return self.held[unseen_by(self._resources, self.data, champion.version.lineage)]

    def verdict(self, ours, champion, theirs):
        new = new_since(self._resources, self.data, champion.data)
        holdout, rows = (
            replace(holdout_of(self._resources, self.data), new=new),
            self.held[["usage", "visits"]],
        )
        ours, theirs = (
            encode_predictions(predictions_of(m, rows).astype(str), holdout.classes) for m in (ours, theirs)
        )
        return verdict_on(
            Promote(), evidence_of(Promote(), "roc_auc", holdout, ours, theirs, Change()), "it", ""
        )


def noisy(rows, seed):
    frame = customers(rows, seed)
    return frame.assign(
        churn=np.where(frame["usage"] + np.random.default_rng(seed + 50).normal(size=rows) > 0, "yes", "no")
    )


def dated(frame, first=0):
    return frame.assign(
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(first + np.arange(len(frame)) // 3, "D")
    )


def shared(one, other):
    return len(one.merge(other, on=["usage", "visits", "plan"]))


def test_a_champion_that_memorised_its_rows_loses_after_the_data_grew(project):
    old = Retrain(project, noisy(1500, 0))
    new = Retrain(
        project, pd.concat([noisy(1500, 0), noisy(150, 1)]).sample(frac=1, random_state=0), after=old
    )
    assert shared(old.train, new.held) == 0
    assert (
        new.verdict(new.fit(LogisticRegression()), old, old.fit(KNeighborsClassifier(1))).outcome
        == "promoted"
    )


def test_a_customers_rows_stay_together_with_no_key_given(project):
    people = noisy(400, 0).assign(CustomerId=np.arange(400) + 1)
    rows = pd.concat(people.assign(usage=people["usage"] + month / 1e5) for month in range(8))
    made = Retrain(project, rows.assign(order_id=range(len(rows)), store_id=np.arange(len(rows)) % 30))
    assert not set(made.train["CustomerId"]) & set(made.held["CustomerId"])
    assert "'CustomerId' looks like an identifier" in check_against_data(project.spec(), made.data)[0]
    found = made.verdict(made.fit(KNeighborsClassifier(1)), made, made.fit(LogisticRegression()))
    assert (found.outcome, found.challenger < 0.8) == ("kept", True)
    assert not dataset(project, "split.detect_key=false").preparation.rule.by_key


def test_monthly_snapshots_keep_their_key_and_a_row_counter_moves_nobody(project):
    codes = [f"C-{n}" for n in range(300)]
    old = Retrain(project, customers(300, 0).assign(who=codes))
    new = Retrain(project, pd.concat(customers(300, n).assign(who=codes) for n in range(2)), after=old)
    assert set(new.judged_rows(old)["who"]) == set(old.held["who"])

    def numbered(frame):
        return frame.reset_index(drop=True).rename_axis("instant").reset_index().assign(town="x")

    old = Retrain(project, numbered(customers()))
    assert shared(old.train, Retrain(project, numbered(customers()[::-1]), after=old).held) == 0


def test_the_training_part_holds_no_held_out_row(project):
    made = Retrain(project, pd.concat([customers()] * 2))
    assert (shared(made.train, made.held), len(made.train) + len(made.held)) == (0, 600)


def test_a_win_on_the_new_rows_beats_a_stale_champion(project):
    old, turned = Retrain(project, customers(2000)), customers(500, 1)
    turned["churn"] = turned["churn"].map({"yes": "no", "no": "yes"})
    new = Retrain(project, pd.concat([customers(2000), turned]), after=old)
    found = new.verdict(new.fit(LogisticRegression(), slice(-300, None)), old, old.fit(LogisticRegression()))
    whole, recent = found.comparisons
    assert (found.rule, found.outcome, whole.gain < 0, found.challenger > 0.9) == (
        "new_rows",
        "promoted",
        True,
        True,
    )
    assert recent.rows == len(new.held) - len(old.held)


def test_a_cell_that_changes_with_each_export_moves_no_row_or_is_incomparable(project):
    frame = customers(1000).assign(town=["a", "b"] * 500)
    old = Retrain(project, frame.assign(exported="2024-01-01"))
    assert (
        shared(old.train, Retrain(project, frame.assign(exported="2024-01-08"), after=old).judged_rows(old))
        == 0
    )
    for name in ("days_with_us", "id"):
        old = Retrain(project, frame.assign(**{name: np.arange(1000)}))
        new = Retrain(project, frame.assign(**{name: np.arange(1000) + 7}), after=old)
        assert "are now held out" in why_incomparable(old.version, new.data)


@pytest.mark.soak
def test_other_rows_that_look_alike_are_not_taken_for_moved_ones(project):
    for seed in range(8):
        flags = pd.DataFrame(np.random.default_rng(seed).random((1500, 12)) < 0.1).add_prefix("flag")
        frame = customers(1500, seed).round(seed % 3).join(flags)
        old = Retrain(project, frame[:1000])
        for later in (frame[500:], frame[1000:], frame.sample(frac=1, random_state=0)):
            assert why_incomparable(old.version, Retrain(project, later, after=old).data) is None, seed


def test_the_key_is_the_customer_among_orders_and_agents(project):
    rows = customers(4000).assign(
        order_id=range(4000), customer_id=np.arange(4000) // 36, agent_id=np.arange(4000) % 105
    )
    assert Retrain(project, rows).data.preparation.rule.columns == ("customer_id",)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([], ["split.detect_time=false"]),
        ([], ["split.key=who"]),
        (["split.detect_time=false"], []),
        (["split.detect_time=false"], ["split.detect_time=false", "split.fraction=0.4"]),
        (["split.detect_time=false"], ["split.key=who"]),
        (["split.key=who"], ["split.time=day"]),
        (["split.key=who"], ["split.detect_time=false", "split.detect_key=false"]),
    ],
)
def test_after_any_change_of_split_new_rows_give_a_comparison_on_rows_that_neither_has_seen(
    project, before, after
):
    rows = dated(customers(900)).assign(who=[f"w{n // 3}" for n in range(900)])
    old = Retrain(project, rows[:600], *before)
    judged = Retrain(project, rows.sample(frac=1, random_state=0), *after, after=old).judged_rows(old)
    assert (len(judged) > 40, shared(old.train, judged)) == (True, 0)
    if "split.key=who" in after:
        assert not set(judged["who"]) & set(old.train["who"])


def test_an_old_row_with_a_new_time_is_not_unseen_and_fresh_snapshots_of_old_rows_are(project):
    rows = dated(customers(900)).assign(customer_id=range(1000, 1900))
    old, touched = Retrain(project, rows[:600]), rows["day"].mask(rows.index % 3 == 0, rows["day"].max())
    judged = Retrain(project, rows.assign(day=touched), after=old).judged_rows(old)
    assert (len(judged) > 50, shared(old.train, judged)) == (True, 0)
    old = Retrain(project, rows, "split.detect_time=false")
    judged = Retrain(project, rows.assign(**customers(900, 1)), after=old).judged_rows(old)
    assert (len(judged) > 20, set(judged["customer_id"]) & set(old.train["customer_id"])) == (True, set())


@pytest.mark.parametrize(
    "changed",
    [
        lambda frame: pd.concat([frame, frame[:1].assign(visits=np.nan)]),
        lambda frame: frame.assign(added=range(len(frame)), user_id=range(len(frame))),
        lambda frame: frame.iloc[:, ::-1],
    ],
)
def test_a_blank_or_a_column_added_or_moved_moves_no_row(project, changed):
    old = Retrain(project, customers())
    judged = Retrain(project, changed(customers()), after=old).judged_rows(old)
    assert (shared(old.train, judged), shared(old.held, judged)) == (0, len(old.held))


def test_by_time_the_newest_window_is_judged_but_only_after_the_champions_training(project):
    by_time, frame = ("split.time=Day", "split.window=10d"), dated(customers())
    old = Retrain(project, frame.sample(frac=1, random_state=0), *by_time)
    assert (len(old.held), old.train["day"].max() < old.held["day"].min()) == (30, True)
    assert "time_order" not in old.data.findings
    grown = pd.concat([frame, dated(customers(15, 1), 100)])
    wider = Retrain(project, grown, "split.time=day", "split.window=4w", "data.drop=[day]", after=old)
    assert (len(wider.held), len(wider.judged_rows(old)), shared(old.train, wider.judged_rows(old))) == (
        84,
        45,
        0,
    )
    assert ("day" in wider.train, "day" in wider.data.features) == (True, False)
    undated = Retrain(project, frame.assign(day=frame["day"][20:]), *by_time)
    assert (len(undated.train), len(undated.held)) == (270, 30)
    validation = newest_rows(old.train["day"])
    assert old.train["day"][~validation].max() < old.train["day"][validation].min()
    assert validation.mean() == pytest.approx(0.2, abs=0.02)
    for wrong in ("split.time=plan", "split.time=visits"):
        with pytest.raises(InputError, match="holds"):
            dataset(project, *by_time, wrong)


def test_a_holdout_file_is_never_trained_on_nor_judged_where_the_champion_was(project):
    frame, file = customers(), project.folder / "test.csv"
    frame[250:].to_csv(file, sep=";", decimal=",", index=False)
    old = Retrain(project, frame[:260], "split.path=test.csv")
    assert (len(old.train), len(old.held), "10 of the data's rows match" in old.data.notes[-1]) == (
        250,
        50,
        True,
    )
    frame[200:].to_csv(file, index=False)
    new = Retrain(project, frame[:260], "split.path=test.csv", after=old)
    assert (len(new.train), len(new.judged_rows(old)), shared(old.train, new.judged_rows(old))) == (
        200,
        50,
        0,
    )
    frame.drop(columns="plan").to_csv(file, index=False)
    with pytest.raises(InputError, match="has 'plan'"):
        dataset(project, "split.path=test.csv")
    with pytest.raises(UsageError, match="either time or path"):
        project.spec("split.path=test.csv", "split.time=day")
