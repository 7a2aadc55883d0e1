"""Trains a scikit-learn model on a CSV file and saves it as an MLflow model.

--model is linear, random_forest, extra_trees or gradient_boosting. Any other --name value is a
parameter of that model, under scikit-learn's own name.
"""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__" and not __package__:
    # Run as a plain file: start again as a module, so that the relative imports work.
    sys.path[0] = str(Path(__file__).resolve().parents[1])
    runpy.run_module(f"{Path(__file__).resolve().parent.name}.train_sklearn", run_name="__main__")

import os
from typing import Any

import mlflow
import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from . import estimators
from .arguments import parse_arguments
from .columns import column_type, doubts, formatted_numbers, is_identifier, refuse_formatted
from .errors import InputError, exit_code_of, listed
from .metrics import score
from .predictions import predictions_of
from .reading import find_column, read_table, with_blanks
from .saving import portable_steps, save_model
from .splitting import row_positions, validation_rows
from .target import Task, infer_task, typed_labels, unfit_for


def main() -> None:
    options, inputs = parse_arguments(__doc__)
    family = inputs.get("model", estimators.DEFAULT_MODEL)
    estimators.check_inputs([family], inputs)
    if options.output.exists() and (options.output.is_file() or any(options.output.iterdir())):
        raise InputError(f"{options.output} is not an empty folder.", "Choose another --output.")
    table = read_table(options.data)
    frame = with_blanks(table.frame, options.na_values)
    target = find_column(options.target, frame.columns, "--target")
    key = find_column(options.key, frame.columns, "--key") if options.key else None
    notes = list(table.notes)
    if unlabelled := (frame[target] == "").sum():
        notes.append(f"{unlabelled} rows have no {target!r} and were left out.")
        frame = frame[frame[target] != ""]
    task = options.task or infer_task(frame[target])
    if problem := unfit_for(task, frame[target]):
        raise problem
    labels = typed_labels(frame[target], task)
    columns = _features(frame, [name for name in frame.columns if name not in (target, key)], notes)
    if unused := estimators.unused_inputs([family], task, inputs):
        notes.append(f"{family} ignores the inputs {listed(unused)}.")
    for note in notes:
        print(f"Note: {note}")

    def fit(rows: Any) -> Any:
        return _fit(frame[rows], labels[rows], task, inputs, columns, tuple(options.na_values))

    groups = row_positions(frame, [key] if key else list(columns))
    validation = validation_rows(groups, labels if task == "classification" else np.zeros(len(frame)))
    if not validation.any():
        # Each class has one distinct row, so only copies of a row can be set aside.
        validation = validation_rows(np.arange(len(frame), dtype=np.float64), labels)
    print(f"Fitting {family} on {(~validation).sum()} rows, validating on {validation.sum()}.")
    scores = score(task, labels[validation], predictions_of(fit(~validation), frame[validation]))
    print("Validation: " + ", ".join(f"{name} {value:.4f}" for name, value in scores.items()))
    if "MLFLOW_TRACKING_URI" in os.environ:
        with mlflow.start_run() as run:
            # A parameter cannot be logged twice, and Azure logs a trial's own in its own spelling.
            params = inputs | {"model": family}
            mlflow.log_params({name: params[name] for name in params if name not in run.data.params})
            mlflow.log_metrics(scores)
    model = fit(np.ones(len(frame), dtype=bool))
    save_model(model, options.output, {"task": task, "target": target, "columns": columns})
    print(f"Refitted on all {len(frame)} rows and saved the model.")


def _features(frame: pd.DataFrame, names: list[str], notes: list[str]) -> dict[str, str]:
    refuse_formatted(formatted_numbers(frame, names))
    notes += doubts(frame, names)
    identifiers = [name for name in names if is_identifier(frame[name])]
    constants = [name for name in names if frame[name].nunique() == 1]
    if identifiers:
        notes.append(f"Left out {listed(identifiers)}: text that hardly ever repeats.")
    if constants:
        notes.append(f"Left out {listed(constants)}: the same in every row.")
    usable = [name for name in names if name not in identifiers and name not in constants]
    if not usable:
        raise InputError(
            "No column is left to learn from: each is constant, or text that hardly ever repeats.",
            "Supply columns of numbers or categories.",
        )
    return {name: "number" if column_type(frame[name]) == "number" else "category" for name in usable}


def _fit(
    rows: pd.DataFrame,
    labels: Any,
    task: Task,
    inputs: dict[str, Any],
    columns: dict[str, str],
    blanks: tuple[str, ...],
) -> Any:
    # A column with no value in these rows would stop gradient boosting.
    columns = {name: kind for name, kind in columns.items() if (rows[name] != "").any()}
    classes = task == "classification"
    rare_class = classes and pd.Series(labels).value_counts().min() < 2
    encoder, estimator = estimators.build(task, inputs, list(columns.values()), rare_class=rare_class)
    steps = portable_steps()
    if classes and labels.dtype.kind == "f":
        estimator = steps.AnyLabels(estimator)
    model = Pipeline([("rows", steps.RawRows(columns, blanks)), ("encode", encoder), ("model", estimator)])
    try:
        return model.fit(rows, labels)
    except ValueError as error:
        raise InputError(f"scikit-learn refused to fit: {error}", "Check the inputs.") from error


if __name__ == "__main__":
    sys.exit(exit_code_of(main))
