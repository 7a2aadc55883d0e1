"""What every bundled trainer does around its framework: check, read, validate, log and save."""

from __future__ import annotations

import argparse
import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

from ..catalog.hyperparameters import SKLEARN, default_folds, settings_from
from ..catalog.metrics import BAR_VARIABLE, THRESHOLD
from ..catalog.objective import Objective
from ..catalog.trainers import TRAINERS, Trainer, TrainerName, check_names, not_taken
from ..common.errors import InputError, listed
from ..portable.cells.canonical import canonical_label
from ..scoring.predictions import predictions_of
from .cli_args import parse_arguments
from .mlflow_logger import RunLog, run_log
from .process_group import ProcessGroup
from .resource_usage import measuring
from .saving import save_model
from .threshold import with_threshold
from .training_rows import Rows, load_rows
from .validation import score

_NO_MEMORY = re.compile(
    r"MemoryError|ResourceExhausted|out of memory|can't allocate memory|bad_alloc|Memory allocation error"
    r"|array is too big|Maximum allowed dimension"
)


@dataclass(frozen=True)
class Training:
    """What a framework is given."""

    trainer: Trainer
    options: argparse.Namespace
    # For an iterative trainer, every input that it takes. For scikit-learn, those that were given.
    settings: dict[str, Any]
    rows: Rows
    # The rows that validate in each fit.
    folds: list[npt.NDArray[np.bool_]]
    team: ProcessGroup
    log: RunLog

    @property
    def validation(self) -> npt.NDArray[np.bool_]:
        return self.folds[0]

    @property
    def plan(self) -> str:
        if len(self.folds) > 1:
            return f"{len(self.validation)} rows, validating by {len(self.folds)} folds"
        return f"{(~self.validation).sum()} rows, validating on {self.validation.sum()}"

    def scores(self, model: Any, fold: int = 0, rows: Any = None) -> dict[str, float]:
        """`rows` is what the model is given for that fold, if not its raw rows."""
        chosen = self.folds[fold]
        predictions = predictions_of(model, self.rows.frame[chosen] if rows is None else rows)
        return self.scores_of(predictions, chosen)

    def scores_of(
        self, predictions: Any, chosen: npt.NDArray[np.bool_], only: Collection[str] | None = None
    ) -> dict[str, float]:
        rows = self.rows
        return score(
            rows.task, rows.labels[chosen], predictions, only, self.options.objective, rows.weights_of(chosen)
        )


def mean_over_folds(folds: Sequence[dict[str, float]]) -> dict[str, float]:
    """Each metric's mean over the folds in which it is defined."""
    names = dict.fromkeys(name for fold in folds for name in fold)
    scores = {name: float(np.mean([fold[name] for fold in folds if name in fold])) for name in names}
    print("Validation: " + ", ".join(f"{name} {value:.4f}" for name, value in scores.items()))
    return scores


def is_outdone(scores: dict[str, float]) -> bool:
    """Whether this is a trial that an earlier one has matched or beaten, so that nobody needs its model."""
    metric, goal, bar = json.loads(os.environ.get(BAR_VARIABLE, "[null, null, null]"))
    return metric in scores and bool(scores[metric] <= bar if goal == "maximize" else scores[metric] >= bar)


@dataclass(frozen=True)
class Validated:
    """What an ensemble needs to know of a trial."""

    # To refit it with.
    inputs: dict[str, Any]
    # For the rows of each fold in turn: a column of quantities, or the probability of each class.
    answers: npt.NDArray[Any]


@dataclass(frozen=True)
class Fitted:
    # None for a trial that is outdone.
    model: Any
    scores: dict[str, float]
    # Requirements of the saved model, beyond scikit-learn's.
    needs: tuple[str, ...] = ()
    validated: Validated | None = None


class Framework(Protocol):
    """A module of `frameworks`."""

    def join_process_group(self, device: str) -> AbstractContextManager[ProcessGroup]:
        """Settles where to train, from --device."""

    def fit(self, training: Training) -> Fitted: ...


def train(name: TrainerName, description: str | None) -> None:
    trainer = TRAINERS[name]
    options, inputs = parse_arguments(description)
    check_names(trainer, inputs)
    ignored = not_taken(trainer, inputs)
    given = {key: value for key, value in inputs.items() if key not in ignored}
    settings = settings_from(trainer.inputs, given) if trainer.iterative else given
    folds = settings_from(SKLEARN, given)["folds"]
    if options.default_model and not trainer.iterative:
        settings = {"model": options.default_model} | settings
    if options.output.exists() and (options.output.is_file() or any(options.output.iterdir())):
        raise InputError(f"{options.output} is not an empty folder.", "Choose another --output.")
    framework = _framework(trainer)
    with (
        _naming_a_lack_of_memory(trainer),
        framework.join_process_group(options.device) as team,
        open(os.devnull, "w") as nowhere,
        nullcontext() if team.leads else redirect_stdout(nowhere),
        run_log(team.leads) as log,
    ):
        with measuring(team.gpu) as usage:
            rows = load_rows(options)
            if given.get("folds") is None and not trainer.iterative:
                folds = default_folds(
                    settings, len(rows.labels), has_text="free_text" in rows.columns.values()
                )
            chosen = rows.folds(folds)
            for note in rows.notes:
                print(f"Note: {note}")
            if ignored:
                print(f"Note: The {trainer.title} trainer ignores the inputs {listed(ignored)}.")
            if settings.get("half_life") and not rows.time:
                print("Note: half_life is ignored, since no time column was given.")
            log.parameters(settings | {"trainer": name})
            training = Training(trainer, options, settings, rows, chosen, team, log)
            fitted = _fitted(framework, training)
        everyone = team.gather(usage)
        log.conclude(fitted.scores | {key: max(each[key] for each in everyone) for key in usage})
        if fitted.model is None:
            outdone = "Only the best trial needs a model, so none is saved now."
            print("No ensemble beats the best trial, so none is saved." if options.answers else outdone)
            return
        if team.leads:
            metadata = {"task": rows.task, "target": rows.target, "columns": rows.columns, "trainer": name}
            model, needs, packages = _deciding(fitted, options.objective), fitted.needs, {}
            if rows.features:
                function, step = rows.features
                model.steps.insert(0, ("features", step))
                needs, packages = (*needs, *function.requirements()), {function.package: function.files}
            save_model(model, options.output, metadata, needs, packages)
        print("Saved the model.")


def _fitted(framework: Framework, training: Training) -> Fitted:
    # Only here, since those modules import this one.
    from .ensembling import fit_ensemble
    from .trial_answers import keep_answers

    if training.options.answers:
        return fit_ensemble(framework, training)
    fitted = framework.fit(training)
    if training.options.keep_answers and training.team.leads:
        keep_answers(training, fitted.validated)
    return fitted


def _deciding(fitted: Fitted, objective: Objective) -> Any:
    """The model with its threshold, which is the mean of those that the folds chose."""
    if THRESHOLD not in fitted.scores:
        return fitted.model
    (positive,) = (each for each in fitted.model.classes_ if canonical_label(str(each)) == objective.positive)
    return with_threshold(fitted.model, fitted.scores[THRESHOLD], positive)


def _framework(trainer: Trainer) -> Framework:
    try:
        return import_module(f"..frameworks.{trainer.name}", __package__)
    except ModuleNotFoundError as error:
        raise InputError(
            f"The {trainer.title} trainer needs {error.name}, which this environment lacks.",
            f"Install retrainer's extra [{trainer.name}], or add the package to the environment.",
        ) from error


@contextmanager
def _naming_a_lack_of_memory(trainer: Trainer) -> Iterator[None]:
    """Each framework has errors of its own for this, and some have no class of their own."""
    try:
        yield
    except Exception as error:
        if not (isinstance(error, MemoryError) or _NO_MEMORY.search(f"{type(error).__name__} {error}")):
            raise
        sizes = [
            name for name in ("batch_size", "hidden_size", "max_depth", "max_bin") if name in trainer.inputs
        ]
        detail = str(error).strip().partition("\n")[0][:200].rstrip(".")
        raise InputError(
            f"Training ran out of memory{f' ({detail})' if detail else ''}.",
            f"Lower {' or '.join(sizes) or 'the size of the model'}, train on fewer rows or columns, "
            "or use a machine with more memory.",
        ) from error
