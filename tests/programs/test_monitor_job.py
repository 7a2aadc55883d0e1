"""The monitor job by itself: from log files and label files to its summary."""

import gzip
import json
import os
import stat
import subprocess
import sys
import time
from dataclasses import asdict
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from retrainer.programs import monitor_job
from retrainer.programs.checks.odd_cells import distribution_in
from retrainer.programs.common.errors import InputError
from retrainer.programs.dataset.read_options import Reading
from retrainer.programs.monitoring.baseline import Baseline
from retrainer.programs.monitoring.inputs import input_warnings
from retrainer.programs.monitoring.labels import hashed_keys, read_labels
from retrainer.programs.scoring.prediction_log import HourlyFiles, Logging, log_file
from retrainer.programs.serving.request_log import RequestLog
from tests.batches import orders

FEATURES = ["usage", "price", "plan"]


def served(count, seed=0, classes=("no", "yes")):
    """With a model's answers, and the truth in `y`."""
    random, rows = np.random.default_rng(seed), orders(count, seed=seed)[["day", *FEATURES]]
    rows["id"] = np.arange(count) + seed * 10**7
    if not classes:
        return rows.assign(y=rows.usage + random.normal(size=count), prediction=rows.usage / 3)
    rated = random.dirichlet(np.ones(len(classes)), count)
    truth = (rated.cumsum(axis=1) < random.random((count, 1))).sum(axis=1)
    answers = {f"probability_{name}": rated[:, n] for n, name in enumerate(classes)}
    return rows.assign(
        y=np.array(classes)[truth], prediction=np.array(classes)[rated.argmax(axis=1)], **answers
    )


def profile_of(rows):
    columns = {}
    for name in rows:
        cells = rows[name].astype(object).fillna("").astype(str)
        found = {"quantiles": [], "shares": {}} | distribution_in(
            cells, numeric=rows[name].dtype.kind in "if"
        )
        columns[name] = found | {"respelled": False, "blank": (cells == "").mean(), "importance": None}
    return columns


class Job:
    def __init__(self, folder, monkeypatch):
        self.folder, self.log, self.labels, self._monkeypatch = (
            folder,
            folder / "log",
            folder / "labels",
            monkeypatch,
        )
        self.labels.mkdir()
        self.holdout = served(200)

    def serve(self, rows, version=1, key=("id",)):
        answers = [name for name in rows if name.startswith(("prediction", "probability"))]
        rows.drop(columns=["y", *answers]).to_csv(sent := self.folder / "rows.csv", index=False)
        rows[answers].to_csv(given := self.folder / "answers.csv", index=False)
        return log_file(Logging(version, [*key, "day", *FEATURES], key), sent, given, self.log)

    def label(self, rows, name="a.csv", **options):
        rows[[each for each in ("id", "day", "y") if each in rows]].to_csv(
            self.labels / name, index=False, **options
        )

    def words(self, metric="roc_auc", classes=("no", "yes"), key=("id",), clock=None):
        baselines = [Baseline(v, profile_of(served(2000)[FEATURES]), classes, metric, key) for v in (1, 2)]
        options = {
            "log": [["files", file.name] for file in sorted(self.log.glob("v*"), key=os.path.getmtime)],
            "labels": sorted(file.name for file in self.labels.iterdir()),
            "baselines": list(map(asdict, baselines)),
            "target": "y",
            "reading": {},
            "period": "week",
            "time": clock,
        }
        (self.folder / "options").write_text(json.dumps(options))
        (self.folder / "schema").write_text(json.dumps({"features": FEATURES, "types": {}}))
        self.holdout.to_csv(self.folder / "holdout", index=False)
        flags = [f"--{name}={self.folder / name}" for name in ("options", "schema", "holdout", "labels")]
        return [*flags, f"--files={self.log}", f"--output={self.folder}"]

    def run(self, **settings):
        self._monkeypatch.setattr(sys, "argv", ["monitor_job", *self.words(**settings)])
        monitor_job.main()
        return self.summary

    @property
    def summary(self):
        return json.loads((self.folder / "summary.json").read_text())


@pytest.fixture
def job(tmp_path, monkeypatch):
    return Job(tmp_path, monkeypatch)


def rated(rows):
    return rows.filter(like="probability_")


@pytest.mark.parametrize(
    ("metric", "classes", "theirs"),
    [
        ("roc_auc", ("no", "yes"), lambda rows: metrics.roc_auc_score(rows.y, rows.probability_yes)),
        ("log_loss", ("1", "2", "3"), lambda rows: metrics.log_loss(rows.y, rated(rows))),
        ("f1", ("no", "yes"), lambda rows: metrics.f1_score(rows.y, rows.prediction, pos_label="yes")),
        ("rmse", (), lambda rows: metrics.root_mean_squared_error(rows.y, rows.prediction)),
        ("r2", (), lambda rows: metrics.r2_score(rows.y, rows.prediction)),
    ],
)
def test_each_period_and_version_has_scikit_learns_score_on_the_joined_rows(job, metric, classes, theirs):
    rows = served(560, 1, classes).assign(version=lambda rows: 1 + (rows.index >= 300))
    for version, own in rows.groupby("version"):
        # What was scored twice counts once, as it was scored last.
        job.serve(own.assign(prediction=own.prediction.to_numpy()[::-1]), version)
        job.serve(own, version)
    known = rows.sample(frac=0.8, random_state=1)
    job.label(known.assign(y=known.y.to_numpy()[::-1]), "a.csv")
    job.label(pd.concat([known, known[:50]]).astype({"id": float}), "b.csv", sep=";", encoding="utf-16")
    job.label(known.assign(y=""), "c.csv")
    found = job.run(metric=metric, classes=classes, clock="day")["periods"]
    weeks = known.groupby([known.day.dt.to_period("W").dt.start_time.astype(str), "version"])
    assert {(each["start"], each["version"]): each["live"]["score"] for each in found} == pytest.approx(
        {name: theirs(week) for name, week in weeks}, abs=1e-12
    )
    assert [sum(each[count] for each in found) for count in ("predicted_rows", "labelled_rows")] == [560, 448]


def test_the_interval_holds_the_true_score_about_19_times_in_20(job):
    rows = served(14_000, 2, ()).assign(
        y=lambda r: r.prediction + np.random.default_rng(0).normal(size=len(r))
    )
    job.serve(rows)
    job.label(rows)
    found = [each["live"] for each in job.run(metric="rmse", classes=(), clock="day")["periods"]]
    assert len(found) > 100
    assert 0.88 < np.mean([each["low"] < 1 < each["high"] for each in found]) < 1


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda rows: rows.drop(columns="id"), "labels in a.csv have no column 'id'"),
        (lambda rows: rows.drop(columns="y"), "labels in a.csv have no column 'y'"),
        (lambda rows: rows.assign(id=rows.id + 1000), ""),
        (lambda rows: rows.assign(id="0" + rows.id.astype(str)), ""),
        (lambda rows: rows.assign(y=rows.y.map({"yes": "1", "no": "no"})), ""),
        (lambda rows: rows.assign(y="no"), ""),
    ],
)
def test_labels_that_cannot_be_used_give_no_score(job, spoil, problem):
    job.serve(rows := served(100))
    job.label(spoil(rows))
    found = job.run()
    assert (found["periods"][0]["live"], found["periods"][0]["predicted_rows"]) == (None, 100)
    assert (problem in found["labels_problem"], bool(found["labels_problem"])) == (True, bool(problem))


@pytest.mark.parametrize("classes", [("no", "yes"), ("a", "b", "c"), ()])
def test_labels_that_arrive_by_their_outcome_are_partial_and_a_random_sample_is_not(job, classes):
    job.serve(rows := served(2000, classes=classes))
    early = rows.y == classes[0] if classes else rows.y > 1
    found, metric = [], "log_loss" if classes else "rmse"
    for known in (early | (rows.index % 10 == 0), rows.index % 4 == 0, rows.index >= 0):
        job.label(rows[known])
        found.append(job.run(metric=metric, classes=classes)["periods"][0]["partial"])
    assert found == [True, False, False]


def test_a_file_of_labels_with_no_rows_is_passed_over(job):
    job.serve(rows := served(100))
    job.label(rows)
    job.label(rows[:0], "b.csv")
    assert job.run()["periods"][0]["labelled_rows"] == 100


def test_a_key_that_many_rows_share_is_refused_until_it_has_a_second_column(job):
    job.holdout = rows = served(200).assign(id=lambda rows: rows.index % 20)
    job.serve(rows)
    job.label(rows)
    assert "Several rows of the training data share a value of 'id'" in job.run()["labels_problem"]
    (period,) = job.run(key=("id", "day"))["periods"]
    assert period["live"]["score"] == pytest.approx(metrics.roc_auc_score(rows.y, rows.probability_yes))


def test_a_time_in_a_key_is_one_moment_in_any_zone_and_is_refused_without_one(tmp_path):
    schema = {"types": {"at": "date"}, "zones": {"at": True}}
    sent = pd.DataFrame({"at": ["2024-07-10T11:00:00-06:00", "2024-07-10T17:00:00Z", "2024-07-10 17:00:00"]})
    (file := tmp_path / "labels.csv").write_text("at,y\n2024-07-10 19:00+02:00,5\n")

    labels = read_labels([file], Reading(), schema, "y", ["at"], classes=False)

    assert list(labels.of(hashed_keys(sent, ["at"]))) == [5, 5, 5]
    file.write_text("at,y\n2024-07-10 11:00,5\n")
    with pytest.raises(InputError, match="'at' has times with no zone"):
        read_labels([file], Reading(), schema, "y", ["at"], classes=False)


def test_keys_that_differ_only_in_case_or_in_their_last_digit_stay_apart(job):
    keys = [f"{stem}{n}" for stem in ("Ab", "aB", "9" * 30) for n in range(10)]
    job.serve(rows := served(30).assign(id=keys))
    job.label(rows)
    assert job.run()["periods"][0]["live"]["score"] == pytest.approx(
        metrics.roc_auc_score(rows.y, rows.probability_yes)
    )


def test_what_a_kill_cut_short_is_left_out_and_counted_and_only_the_owner_can_read_the_rest(job):
    whole, logging = job.serve(served(50)), Logging(1, ["id"], ["id"], str(job.log), retain=3600)
    (job.log / "v1-cut.csv.gz").write_bytes(gzip.compress(b"a,b\n" * 999)[:20])
    (expired := job.log / "v1-expired.jsonl").touch()
    os.utime(expired, (0, time.time() - 3700))
    files, row = HourlyFiles(logging), logging.stamp(time.time()) | {"retrainer.prediction": "no"}
    files.append([row | {"id": "a"}])
    (lines,) = job.log.glob("*.jsonl")
    with lines.open("ab") as file:
        file.write(b'\n{"data": [{"id": "b", "retr')
    files.append([row | {"id": "c"}, row])
    found = job.run()
    assert (found["damaged"], *map(found["periods"][0].get, ("predicted_rows", "keyless_rows"))) == (2, 53, 1)
    assert [stat.S_IMODE(each.stat().st_mode) for each in (job.log, whole, lines)] == [0o700, 0o600, 0o600]
    files.append([row | {"retrainer.format": "2"}])
    with pytest.raises(InputError, match="has format 2"):
        job.run()


def test_a_log_that_cannot_be_written_fails_no_request_and_is_reported_once(capsys):
    def full(_):
        raise OSError(28, "No space left on device")

    log, rows = RequestLog(Logging(1, ["id"], ["id"]), SimpleNamespace(images=[]), full), served(2)
    for _ in range(3):
        log.add(rows, rows[FEATURES], rows[["prediction"]])
    assert capsys.readouterr().err == "Predictions could not be logged: No space left on device\n"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda rows: rows, ""),
        # A season, spikes, a small sample, and a file that is sorted so that its usual blanks come together.
        (lambda rows: rows.assign(usage=rows.usage + 2, price=rows.price * 1.5), ""),
        (lambda rows: rows.assign(price=rows.price.where(rows.index % 2 > 0, rows.price * 20)), ""),
        (lambda rows: rows[:9].assign(price=np.nan), ""),
        (lambda rows: rows.sort_values("gaps"), ""),
        (lambda rows: rows.assign(price=rows.price / 100), "'price' is far below its usual range in 100%"),
        (lambda rows: rows.assign(usage=rows.usage * 100), "'usage' is far outside its usual range"),
        (lambda rows: rows.assign(price=0), "'price' is 0 in 100%"),
        (lambda rows: rows.assign(code=rows.code + 2), "'code' has values that the champion never saw"),
        (lambda rows: rows.assign(usage=rows.usage.where(rows.index < 1800)), "'usage' is blank in 100%"),
    ],
)
def test_broken_columns_are_named_and_sound_ones_are_not(tmp_path, change, said):
    def rows(seed):
        own = served(2000, seed)[FEATURES]
        return own.assign(code=own.index % 3, gaps=own.usage.where(own.index % 7 > 0))

    change(rows(1)).to_csv(file := tmp_path / "rows.csv", index=False)
    warnings = input_warnings(file, Baseline(1, profile_of(rows(0)), (), "rmse"))
    assert [(said in each, each.count("(usually")) for each in warnings] == [(True, 1)] * bool(said)


@pytest.mark.slow
def test_a_million_logged_rows_take_under_500_mb(job):
    rows = served(1_000_000, 1).assign(day="2025-01-01")
    job.serve(rows)
    job.label(rows)
    # Linux counts the memory that a process was forked with, so a small one starts the job.
    measure = (
        "import resource as r, subprocess as s, sys; s.run(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
    )
    # With Python's own threshold for collecting garbage, which the tests' guard raises.
    start = f"import gc; gc.set_threshold(700); from {monitor_job.__name__} import main; main()"
    words = [sys.executable, "-c", measure, sys.executable, "-c", start, *job.words()]
    peak = int(subprocess.check_output(words).split()[-1]) * (1 if sys.platform == "darwin" else 1024)
    (period,) = job.summary["periods"]
    assert period["live"]["score"] == pytest.approx(metrics.roc_auc_score(rows.y, rows.probability_yes))
    assert (period["labelled_rows"], peak < 500e6) == (1_000_000, True), peak
