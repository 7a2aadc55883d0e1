"""What every bundled trainer does around its framework: check, read, validate, log and save."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, redirect_stdout
from importlib import import_module
from pathlib import Path

from ...common.errors import InputError, listed
from ..catalog.hyperparameters import SKLEARN, default_folds, settings_from
from ..catalog.trainers import TRAINERS, Trainer, TrainerName, not_taken
from .cli_args import check_names, parse_arguments
from .ensembling import fit_ensemble, keep_answers
from .finishing import finished
from .mlflow_logger import run_log
from .resource_usage import measuring
from .saving import check_empty, save_model
from .training import Fitted, Framework, Training
from .training_rows import load_rows

_NO_MEMORY = re.compile(
    r"MemoryError|ResourceExhausted|out of memory|can't allocate memory|bad_alloc|Memory allocation error"
    r"|array is too big|Maximum allowed dimension"
)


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
    check_empty(options.output)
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
                    settings,
                    len(rows.labels),
                    len(rows.columns),
                    has_text="free_text" in rows.columns.values(),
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
            model, needs = finished(fitted, training), fitted.needs
            packages: Mapping[str, Mapping[str, bytes | Path]] = fitted.carried
            if rows.features:
                function, step = rows.features
                model.steps.insert(0, ("features", step))
                needs, packages = (*needs, *function.requirements()), {function.package: function.files}
            save_model(model, options.output, metadata, needs, packages)
        print("Saved the model.")


def _fitted(framework: Framework, training: Training) -> Fitted:
    if training.options.answers:
        return fit_ensemble(framework, training)
    fitted = framework.fit(training)
    if training.options.keep_answers and training.team.leads:
        keep_answers(training, fitted.validated)
    return fitted


def _framework(trainer: Trainer) -> Framework:
    try:
        return import_module(f"..frameworks.{trainer.name}", __package__)
    except ModuleNotFoundError as error:
        raise InputError(
            f"The {trainer.title} trainer needs {error.name}, which this environment lacks.",
            f"Install retrainer's extra [{trainer.extra}], or add the package to the environment.",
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
