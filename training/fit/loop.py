"""The loop of every iterative trainer: schedule, early stopping, reports and checkpoints."""

from __future__ import annotations

import hashlib
import json
import math
import time
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ...common.errors import InputError
from ...metrics.objective import Objective
from ...metrics.table import default_metric
from ...scoring.predictions import predictions_of
from ..catalog.hyperparameters import CONSTRAINTS
from .checkpoints import Arrays, Checkpoint, Checkpoints
from .learner import AsGiven, Fit, Matrix, Method, mean_loss
from .training import Fitted, Training, Validated, is_outdone, mean_over_folds

# A constant's loss is 1 for regression, and under 7 for a thousand classes.
DIVERGED = 100
_WORSE_THAN_GUESSING = 1.5
_LOWEST_RATE = 1 / 64
_PRINT_SECONDS = 2


@dataclass
class Progress:
    """With a learner's state, this is a checkpoint."""

    step: int = 0
    # The schedule: the learning rate of each step so far, which a refit follows again.
    rates: list[float] = field(default_factory=list)
    best_step: int = 0
    best_loss: float = math.inf
    lowest_training_loss: float = math.inf
    reports: list[tuple[int, dict[str, float]]] = field(default_factory=list)
    # The MLflow run that holds those reports.
    run_id: str | None = None
    # Of each fold that is done. The first finds the schedule, which the others and the refit follow.
    scores: list[dict[str, float]] = field(default_factory=list)

    def is_over(self, method: Method) -> bool:
        return self.step >= method.most_steps or 0 < method.patience <= self.step - self.best_step

    def next_rate(self, method: Method, first: float) -> float:
        if method.schedule:
            return method.schedule(self.step)
        stale = self.step - self.best_step
        if stale and method.halve_after and stale % method.halve_after == 0:
            return max(self.rates[-1] / 2, first * _LOWEST_RATE)
        return self.rates[-1] if self.rates else first


def fit_iteratively(training: Training, method: Method) -> Fitted:
    loop, folds = _Loop(training, method), training.folds
    progress, unit, refit = loop.progress, method.unit, training.settings["refit"]
    answers = []
    for fold in range(len(progress.scores), len(folds)):
        if fold:
            model = loop.repeat(~folds[fold])
        else:
            print(f"Fitting with {training.trainer.title} on {training.team.place}: {training.plan}.")
            model = loop.search()
            print(
                f"Kept {unit} {progress.best_step} of {progress.step}, which had the lowest validation loss."
            )
        table = predictions_of(model, training.rows.frame[folds[fold]])
        progress.scores.append(training.scores_of(table, folds[fold]))
        answers.append(table.iloc[:, min(1, table.shape[1] - 1) :].to_numpy(dtype=float))
        progress.step = 0
    scores = mean_over_folds(progress.scores)
    # A checkpoint holds the scores of earlier folds, but not their answers.
    validated = Validated(training.settings, np.concatenate(answers)) if len(answers) == len(folds) else None
    if is_outdone(scores):
        return Fitted(None, scores, validated=validated)
    # With time order or several folds, a model that is not refitted would miss too much.
    if not (bool(training.rows.time or len(folds) > 1) if refit is None else refit):
        return Fitted(model, scores, validated=validated)
    print(f"Refitting on all {len(folds[0])} rows, up to {unit} {progress.best_step}.")
    return Fitted(loop.repeat(np.ones_like(folds[0])), scores, validated=validated)


class _Loop:
    """Every rank runs this, and takes the same turns, since each sees the same losses."""

    def __init__(self, training: Training, method: Method) -> None:
        self._training, self._method, self._printed = training, method, 0.0
        folder, team, log = training.options.checkpoints, training.team, training.log
        self._checkpoints = Checkpoints(folder / _identity(training) if folder and team.leads else None)
        saved = team.share(self._checkpoints.latest())
        self.progress = progress = Progress(**saved.notes) if saved else Progress()
        self._saved: Arrays | None = saved.arrays if saved else None
        if saved:
            print(f"Resuming from the checkpoint of {method.unit} {progress.step}.")
            # A new attempt is a new run, which gets the whole curve. Azure may also restart the same one.
            for step, metrics in progress.reports[-1:] if progress.run_id == log.run_id else progress.reports:
                log.report(step, metrics)
        progress.run_id = log.run_id

    def search(self) -> Any:
        """Trains until the validation loss stops falling, and returns the model of the best step."""
        training, method, progress = self._training, self._method, self.progress
        fit = self._begin(~training.validation)
        while not progress.is_over(method):
            progress.rates.append(progress.next_rate(method, training.settings["learning_rate"]))
            loss = self._step(fit)
            outputs = fit.learner.outputs()
            validation_loss = mean_loss(outputs, fit.truth, fit.classes, fit.weights, median=training.median)
            if not math.isfinite(validation_loss):
                raise self._diverged("validation", validation_loss)
            if validation_loss < progress.best_loss:
                progress.best_step, progress.best_loss = progress.step, validation_loss
                fit.learner.keep()
            last = progress.is_over(method)
            progress.lowest_training_loss = min(progress.lowest_training_loss, loss)
            # Early stopping would otherwise hide it, by keeping the first step.
            guessing = math.log(fit.classes) if fit.classes else 1
            if last and loss > max(_WORSE_THAN_GUESSING * guessing, progress.lowest_training_loss):
                raise self._diverged("training", loss)
            if training.team.leads and (last or progress.step % method.report_every == 0):
                self._report(predictions_of(fit.last_step(AsGiven()), outputs), loss)
            self._checkpoint(fit, last=last)
        return fit.model()

    def repeat(self, chosen: Matrix) -> Any:
        """Trains afresh on these rows, with the same rates and up to the best step."""
        progress = self.progress
        fit = self._begin(chosen)
        while progress.step < progress.best_step:
            self._step(fit)
            self._checkpoint(fit, last=progress.step == progress.best_step)
        fit.learner.keep()
        return fit.model()

    def _begin(self, chosen: Matrix) -> Fit:
        fit = self._method.fit(self._training, chosen)
        if self._saved is not None:
            fit.learner.restore(self._saved)
            self._saved = None
        return fit

    def _step(self, fit: Fit) -> float:
        progress = self.progress
        loss = fit.learner.train(progress.step, progress.rates[progress.step])
        progress.step += 1
        if not loss < DIVERGED:
            raise self._diverged("training", loss)
        return loss

    def _diverged(self, kind: str, loss: float) -> InputError:
        return InputError(
            f"Training diverged: the {kind} loss was {loss:.3g} at {self._method.unit} {self.progress.step}.",
            f"Lower learning_rate, which is {self._training.settings['learning_rate']:g}.",
        )

    def _report(self, predictions: pd.DataFrame, loss: float) -> None:
        training, progress, rows = self._training, self.progress, self._training.rows
        classes = predictions.shape[1] - 1
        primary = training.options.metric or default_metric(rows.task, classes)
        scores = training.scores_of(
            predictions, training.validation, {primary, "log_loss" if classes else "rmse"}
        )
        metrics = scores | {"train_loss": loss, "learning_rate": progress.rates[-1]}
        progress.reports.append((progress.step, metrics))
        training.log.report(progress.step, metrics)
        if time.monotonic() - self._printed > _PRINT_SECONDS:
            self._printed = time.monotonic()
            figures = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            print(f"{self._method.unit.capitalize()} {progress.step}: {figures}")

    def _checkpoint(self, fit: Fit, *, last: bool) -> None:
        progress, checkpoints = self.progress, self._checkpoints
        if checkpoints.due or (last and checkpoints.wanted):
            number = progress.step + len(progress.scores) * len(progress.rates)
            checkpoints.save(number, lambda: Checkpoint(vars(progress), fit.learner.state()))


def _identity(training: Training) -> str:
    """Trials share a folder, and a person may name one twice. Each must find only its own checkpoints."""
    rows = training.rows
    # Format 1 has no such keys.
    settings = {
        name: value
        for name, value in training.settings.items()
        if value is not None or name not in ("half_life", CONSTRAINTS)
    }
    schema, read = rows.schema, {}
    if not rows.features:
        read = {key: getattr(schema, key) for key in ("decimal", "date_order", "conventions")}
        read["blanks"] = schema.na_values
    given = [training.trainer.name, settings, rows.task, rows.target, rows.columns, read]
    objective = Objective() if training.options.objective.logged_only else training.options.objective
    if objective != Objective() or training.options.weight:
        given += [objective.packed(), training.options.weight]
    digest = hashlib.sha256(json.dumps(given, sort_keys=True).encode() + training.validation.tobytes())
    digest.update(pd.util.hash_pandas_object(rows.frame, index=False).to_numpy().tobytes())
    return digest.hexdigest()[:16]
