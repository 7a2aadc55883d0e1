"""Early stopping, reports, checkpoints and failures, for each iterative trainer."""

import math
import re

import mlflow
import numpy as np
import pandas as pd
import pytest

from retrainer.programs.common.errors import InputError
from retrainer.programs.training.fit import checkpoints, mlflow_logger
from tests.project import customers
from tests.trainers import ITERATIVE, learned, need_framework, together

pytestmark = together

each_trainer = pytest.mark.parametrize("trainer", ITERATIVE)
NO_STOPPING = ("--epochs=12", "--patience=0", "--n_estimators=12", "--early_stopping_rounds=0")


class Preempted(BaseException):
    pass


def preempt_at(monkeypatch, *numbers):
    """Every step is checkpointed, and training dies after each of these."""
    save, left = checkpoints.Checkpoints.save, list(numbers)

    def saving(self, number, take):
        save(self, number, take)
        if number in left:
            left.remove(number)
            raise Preempted

    monkeypatch.setattr(checkpoints, "SHARE", math.inf)
    monkeypatch.setattr(checkpoints.Checkpoints, "save", saving)


@each_trainer
def test_it_reports_as_it_goes_stops_early_and_keeps_the_best_step(train, logged, capsys, trainer):
    words = ["--refit=false", "--learning_rate=0.3" if trainer == "xgboost" else "--patience=6"]
    model = train(trainer, customers(), "churn", "--metric=f1", *words)
    best, last = map(int, re.search(r"Kept \w+ (\d+) of (\d+)", capsys.readouterr().out).groups())
    run, curves = logged()
    every = 10 if trainer == "xgboost" else 1
    assert last - best == (50 if trainer == "xgboost" else 6)
    assert sorted(curves["f1"]) == sorted({*range(every, last, every), last, last + 1})
    assert run.metrics["log_loss"] == pytest.approx(min(curves["log_loss"].values()), abs=1e-5)
    assert run.metrics["log_loss"] < curves["log_loss"][last]
    if trainer == "xgboost":
        assert len(learned(model)) == best
    else:
        assert curves["learning_rate"][last] <= curves["learning_rate"][best] / 4


@pytest.mark.parametrize(
    ("trainer", "folds"),
    [("pytorch", 1), ("pytorch", 2), ("xgboost", 1), pytest.param("tensorflow", 1, marks=pytest.mark.soak)],
)
def test_it_resumes_to_the_same_model_past_a_half_written_checkpoint(
    train, logged, tmp_path, monkeypatch, capsys, trainer, folds
):
    words = [*NO_STOPPING, "--refit=true", "--learning_rate=0.0005", f"--folds={folds}"]
    # XGBoost does not give out the state of its sampling.
    words += ["--subsample=1", "--colsample_bytree=1"]
    undisturbed = train(trainer, customers(), "usage", *words)
    _, curves = logged()
    words.append(f"--checkpoints={tmp_path / 'kept'}")
    # In the search, and in the next fold or the refit.
    preempt_at(monkeypatch, 5, 16)
    with pytest.raises(Preempted):
        train(trainer, customers(), "usage", *words)
    older, newest = sorted(tmp_path.glob("kept/*/*"))
    newest.write_bytes(newest.read_bytes()[:-100])
    with pytest.raises(Preempted):
        train(trainer, customers(), "usage", *words)
    assert not older.exists()
    resumed = train(trainer, customers(), "usage", *words)
    said = capsys.readouterr().out
    assert "000000005.npz is not whole" in said
    assert re.findall(r"Resuming from the checkpoint of \w+ (\d+)", said) == ["4", "4"]
    assert learned(resumed) == learned(undisturbed)
    assert logged()[1]["rmse"] == pytest.approx(curves["rmse"], abs=1e-6)


def test_a_checkpoint_is_only_for_its_own_inputs_and_rows(train, tmp_path, capsys):
    words = [*NO_STOPPING, f"--checkpoints={tmp_path / 'kept'}"]
    train("xgboost", customers(), "churn", *words)
    train("xgboost", customers(), "churn", *words, "--max_depth=2")
    train("xgboost", customers().replace("pro", "max"), "churn", *words)
    assert "Resuming" not in capsys.readouterr().out
    train("xgboost", customers(), "churn", *words)
    assert "Resuming" in capsys.readouterr().out


def test_no_damage_to_a_checkpoint_gives_other_contents(tmp_path):
    random, store = np.random.default_rng(0), checkpoints.Checkpoints(tmp_path)
    for number in (1, 2):
        store.save(number, lambda n=number: checkpoints.Checkpoint({"step": n}, {"a": np.arange(50) * n}))
    whole = (newest := tmp_path / "000000002.npz").read_bytes()
    for at in random.integers(len(whole), size=200):
        for damaged in (whole[:at], whole[:at].ljust(len(whole), b"\0")):
            newest.write_bytes(damaged)
            found = store.latest()
            assert found.arrays["a"].tolist() == (np.arange(50) * found.notes["step"]).tolist()


def test_training_outlasts_a_folder_and_a_tracking_server_that_fail(
    train, logged, tmp_path, monkeypatch, capsys
):
    log_batch, calls = mlflow.MlflowClient.log_batch, []

    def flaky(self, run_id, metrics=(), params=(), **more):
        calls.extend(metrics[:1])
        if metrics and len(calls) < 4:
            raise ConnectionError
        return log_batch(self, run_id, metrics, params, **more)

    monkeypatch.setattr(mlflow.MlflowClient, "log_batch", flaky)
    monkeypatch.setattr(mlflow_logger, "_SHARE", math.inf)
    (tmp_path / "file").touch()
    train("pytorch", customers(), "churn", *NO_STOPPING, f"--checkpoints={tmp_path / 'file'}")
    said = capsys.readouterr().out
    assert (said.count("checkpoint could not be written"), said.count("could not be logged")) == (1, 1)
    assert sorted(logged()[1]["roc_auc"]) == list(range(1, 14))


@each_trainer
@pytest.mark.parametrize("target", ["churn", "usage"])
def test_a_diverging_loss_is_an_error_and_saves_nothing(train, tmp_path, trainer, target):
    with pytest.raises(InputError, match=r"Training diverged: the \w+ loss was .+ Lower learning_rate"):
        train(trainer, customers(), target, "--learning_rate=10000")
    assert not list(tmp_path.glob("model-*"))


def test_early_stopping_does_not_hide_a_loss_that_has_climbed(train):
    with pytest.raises(InputError, match="Training diverged"):
        train("xgboost", customers(), "usage", "--learning_rate=2.2", "--early_stopping_rounds=5")


@pytest.mark.parametrize("trainer", ["pytorch", "tensorflow"])
def test_a_network_too_large_for_memory_is_an_error(train, trainer):
    with pytest.raises(InputError, match=r"ran out of memory .+ Lower batch_size or hidden_size"):
        train(trainer, customers(), "churn", f"--hidden_size={10**14}")


@pytest.mark.parametrize("trainer", ["pytorch", "tensorflow"])
def test_a_frameworks_own_lack_of_memory_is_the_same_error(train, monkeypatch, trainer):
    need_framework(trainer)
    module = pytest.importorskip(f"retrainer.programs.training.frameworks.{trainer}")
    allocate = module.torch.zeros if trainer == "pytorch" else module.tf.zeros
    monkeypatch.setattr(module.Learner, "train", lambda *_: allocate([10**15]))
    with pytest.raises(InputError, match="ran out of memory"):
        train(trainer, customers(), "churn")


@pytest.mark.parametrize("trainer", ["pytorch", "xgboost"])
def test_with_time_order_the_newest_rows_are_learned_too(train, trainer):
    frame = pd.DataFrame({"day": range(500), "kind": ["a", "b"] * 225 + ["new"] * 50})
    frame["y"] = frame.kind.map({"a": 1e6, "b": 2e6, "new": 3e6}) + frame.day
    model = train(trainer, frame, "y", "--time=day", "--task=regression")
    assert model.predict(frame.tail(1))[0] > 2.3e6


@pytest.mark.parametrize("half", ["bfloat16", "float16"])
def test_mixed_precision_learns_and_resumes_when_forced_on_the_cpu(train, tmp_path, monkeypatch, half):
    need_framework("pytorch")
    from retrainer.programs.training.frameworks import pytorch

    words, frame = [*NO_STOPPING, "--hidden_size=16"], customers()
    full = train("pytorch", frame, "churn", *words)
    monkeypatch.setattr(pytorch, "half_precision", lambda *_: getattr(pytorch.torch, half))
    mixed = train("pytorch", frame, "churn", *words)
    assert learned(mixed) != learned(full)
    assert (mixed.predict(frame) == frame.churn).mean() > 0.85
    preempt_at(monkeypatch, 5)
    with pytest.raises(Preempted):
        train("pytorch", frame, "churn", *words, f"--checkpoints={tmp_path}")
    assert learned(train("pytorch", frame, "churn", *words, f"--checkpoints={tmp_path}")) == learned(mixed)


@pytest.mark.integration
@pytest.mark.parametrize("share", [0, 0.1, 0.5, 0.9])
def test_dropout_drops_its_share_and_keeps_the_mean(share):
    need_framework("pytorch")
    from retrainer.programs.training.frameworks.pytorch import dropout, torch

    torch.manual_seed(0)
    values = dropout(torch.ones(50_001, 8), share)
    assert (values == 0).float().mean(dim=0).tolist() == pytest.approx([share] * 8, abs=0.01)
    assert values.mean().item() == pytest.approx(1, abs=0.02)
