"""Scores a clean CSV file with an MLflow model. Runs in that model's own environment."""

from __future__ import annotations

import argparse
import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import pandas as pd
from mlflow.models import Model

from .cells import folded
from .errors import InputError, exit_code_of, listed
from .importance import IMPORTANCE_FILE, importance
from .predictions import PREDICTIONS_FILE, SLICES_FILE, predictions_of, read_as_text


def predict(model_folder: Path, data: Path, schema: dict[str, list[str]]) -> pd.DataFrame:
    answer, rows = _loaded(model_folder, data, schema)
    return answer(rows)


def _loaded(
    model_folder: Path, data: Path, schema: dict[str, list[str]]
) -> tuple[Callable[[pd.DataFrame], pd.DataFrame], pd.DataFrame]:
    """`schema` holds the `features` that the model was offered, and which were `text` or `verbatim`."""
    pyfunc = mlflow.pyfunc.load_model(str(model_folder))
    native = _native(pyfunc, model_folder)
    wanted = _columns_used(native, pyfunc.metadata) or schema["features"]
    found = _match(wanted, list(pd.read_csv(data, nrows=0).columns))
    kept: Any = {found[n]: lambda cell: cell or math.nan for n in schema.get("verbatim", ()) if n in found}
    text: Any = {found[name]: str for name in schema["text"] if name in found and found[name] not in kept}
    rows = pd.read_csv(data, dtype=text, converters=kept, skip_blank_lines=False, low_memory=False)
    rows = rows[[found[name] for name in wanted]].set_axis(wanted, axis="columns")
    if native is not None:
        return lambda some: predictions_of(native, some), rows
    return lambda some: predictions_of(pyfunc, _fit_signature(some, pyfunc.metadata)), rows


def _native(pyfunc: Any, folder: Path) -> Any:
    """The scikit-learn style estimator inside, which gives probabilities and enforces no signature."""
    if not hasattr(pyfunc, "get_raw_model"):
        # An older MLflow.
        return mlflow.sklearn.load_model(str(folder)) if "sklearn" in pyfunc.metadata.flavors else None
    try:
        model = pyfunc.get_raw_model()
    except NotImplementedError:
        return None
    return model if hasattr(model, "predict") and hasattr(model, "get_params") else None


def _columns_used(native: Any, saved: Model) -> list[str]:
    if (names := getattr(native, "feature_names_in_", None)) is not None:
        return [str(name) for name in names]
    inputs = saved.get_input_schema()
    return [str(name) for name in inputs.input_names()] if inputs and inputs.has_input_names() else []


def _match(wanted: list[str], present: list[str]) -> dict[str, str]:
    by_folded = {folded(name): name for name in present}
    if missing := [name for name in wanted if folded(name) not in by_folded]:
        raise InputError(
            f"The model needs columns that the data lacks: {listed(missing, 20)}.",
            "Supply them. A model must take raw rows, so any preprocessing belongs inside it.",
        )
    return {name: name if name in present else by_folded[folded(name)] for name in wanted}


def _fit_signature(rows: pd.DataFrame, saved: Model) -> Any:
    """MLflow refuses whole numbers for a double, and `1.0` for an integer. Convert where nothing is lost."""
    inputs = saved.get_input_schema()
    if inputs is None:
        return rows
    if inputs.is_tensor_spec():
        return rows if inputs.has_input_names() else rows.to_numpy(dtype=inputs.numpy_types()[0])
    for name, dtype in zip(rows.columns, inputs.numpy_types()):
        column = rows[name]
        numeric = column.dtype.kind in "iuf"
        if numeric and (dtype.kind == "f" or (dtype.kind == "i" and (column % 1 == 0).all())):
            rows = rows.astype({name: dtype})
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--model", "--data", "--schema", "--output"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--holdout", type=json.loads, help="its target, task and slices, as JSON")
    args = parser.parse_args()
    answer, rows = _loaded(args.model, args.data, json.loads(args.schema.read_text(encoding="utf-8")))
    predictions = answer(rows)
    args.output.mkdir(parents=True, exist_ok=True)
    predictions.to_csv(args.output / PREDICTIONS_FILE, index=False)
    print(f"Scored {len(predictions)} rows.")
    if args.holdout:
        target, slices = args.holdout["target"], args.holdout["slices"]
        cells = read_as_text(args.data, [target, *slices])
        if slices:
            cells[slices].to_csv(args.output / SLICES_FILE, index=False)
        try:
            found = importance(answer, rows, cells[target], args.holdout["task"])
        except Exception as error:
            # A model may refuse rows that cannot occur. Its predictions still stand.
            print(f"Feature importance could not be measured: {error}")
        else:
            (args.output / IMPORTANCE_FILE).write_text(json.dumps(found), encoding="utf-8")


if __name__ == "__main__":
    sys.exit(exit_code_of(main))
