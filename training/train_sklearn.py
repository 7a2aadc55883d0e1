"""Trains a scikit-learn model on a table and saves it as an MLflow model.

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
from .errors import InputError, exit_code_of, listed
from .loading import Rows, load_rows
from .metrics import score
from .predictions import predictions_of
from .saving import portable_steps, save_model


def main() -> None:
    options, inputs = parse_arguments(__doc__)
    family = inputs.get("model", estimators.DEFAULT_MODEL)
    estimators.check_inputs([family], inputs)
    if options.output.exists() and (options.output.is_file() or any(options.output.iterdir())):
        raise InputError(f"{options.output} is not an empty folder.", "Choose another --output.")
    rows = load_rows(options)
    frame, labels, task, notes = rows.frame, rows.labels, rows.task, rows.notes
    if unused := estimators.unused_inputs([family], task, inputs):
        notes.append(f"{family} ignores the inputs {listed(unused)}.")
    for note in notes:
        print(f"Note: {note}")

    validation = rows.validation()
    print(f"Fitting {family} on {(~validation).sum()} rows, validating on {validation.sum()}.")
    scores = score(
        task, labels[validation], predictions_of(_fit(rows, ~validation, inputs), frame[validation])
    )
    print("Validation: " + ", ".join(f"{name} {value:.4f}" for name, value in scores.items()))
    if "MLFLOW_TRACKING_URI" in os.environ:
        with mlflow.start_run() as run:
            # A parameter cannot be logged twice, and Azure logs a trial's own in its own spelling.
            params = inputs | {"model": family}
            mlflow.log_params({name: params[name] for name in params if name not in run.data.params})
            mlflow.log_metrics(scores)
    model = _fit(rows, np.ones(len(frame), dtype=bool), inputs)
    save_model(model, options.output, {"task": task, "target": rows.target, "columns": rows.columns})
    print(f"Refitted on all {len(frame)} rows and saved the model.")


def _fit(rows: Rows, chosen: Any, inputs: dict[str, Any]) -> Any:
    frame, labels, task = rows.frame[chosen], rows.labels[chosen], rows.task
    # A column with no value in these rows would stop gradient boosting.
    columns = {name: kind for name, kind in rows.columns.items() if (frame[name] != "").any()}
    classes = task == "classification"
    rare_class = classes and pd.Series(labels).value_counts().min() < 2
    steps = portable_steps()
    raw_rows = steps.RawRows(columns, **rows.conventions)
    encoder, estimator = estimators.build(task, inputs, raw_rows.output_kinds(), rare_class=rare_class)
    if classes and labels.dtype.kind == "f":
        estimator = steps.AnyLabels(estimator)
    model = Pipeline([("rows", raw_rows), ("encode", encoder), ("model", estimator)])
    try:
        return model.fit(frame, labels)
    except ValueError as error:
        raise InputError(f"scikit-learn refused to fit: {error}", "Check the inputs.") from error


if __name__ == "__main__":
    sys.exit(exit_code_of(main))
