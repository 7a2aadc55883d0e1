"""Scores a clean CSV file with an MLflow model. Runs in that model's own environment."""

from __future__ import annotations

import argparse
import json
import shutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd

from .checks.unseen_rows import UNSEEN_FILE, unseen_rows
from .common.clean_csv import read_as_text
from .common.errors import InputError, exit_code_of, listed
from .common.files import CLASSES_FILE, KEPT_FILE, LOGGING_FILE, THRESHOLD_FILE
from .scoring.class_answers import likeliest_order
from .scoring.permutation_importance import IMPORTANCE_FILE, importance
from .scoring.prediction_log import Logging, log_file
from .scoring.predictions import PREDICTIONS_FILE, SLICES_FILE
from .scoring.scorer import Scorer
from .scoring.script_model import explained


def predict(model_folder: Path, data: Path, schema: dict[str, list[str]]) -> pd.DataFrame:
    scorer = Scorer(model_folder, schema)
    return scorer.table(scorer.read(data))


def _stream(scorer: Scorer, data: Path, output: Path) -> None:
    count = 0
    with output.open("w", encoding="utf-8", newline="") as file:
        for rows in scorer.read_in_chunks(data):
            with _explaining("score the rows"):
                table = scorer.table(rows, extras=True)
            table.to_csv(file, index=False, header=not count)
            count += len(rows)
    print(f"Scored {count} rows.")


@contextmanager
def _explaining(doing: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        # The model is the user's, and may raise anything.
        print(*traceback.format_tb(error.__traceback__)[-2:], sep="", end="", flush=True)
        raise explained(error, doing) from None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--model", "--data", "--schema", "--output"):
        parser.add_argument(flag, type=Path, required=True)
    parser.add_argument("--holdout", type=json.loads, help="its target, task and slices, as JSON")
    parser.add_argument("--classes", type=json.loads, default={}, help="for a script's classifier, as JSON")
    parser.add_argument("--trained", type=Path, help="the model's training rows, if the split has changed")
    parser.add_argument("--stream", action="store_true", help="hold only some of the rows at a time")
    parser.add_argument("--log", type=Path, help="with --stream, the folder for the prediction log")
    args = parser.parse_args()
    with _explaining("be loaded"):
        scorer = Scorer(args.model, {**json.loads(args.schema.read_text(encoding="utf-8")), **args.classes})
    args.output.mkdir(parents=True, exist_ok=True)
    if args.stream:
        _stream(scorer, args.data, args.output / PREDICTIONS_FILE)
        if (kept := args.data.with_name(KEPT_FILE)).exists():
            shutil.copyfile(kept, args.output / KEPT_FILE)
        if args.log and (logging := Logging.read(Path(LOGGING_FILE))):
            try:
                log_file(logging, args.data, args.output / PREDICTIONS_FILE, args.log)
            except OSError as error:
                print(f"Note: The predictions could not be logged: {error.strerror}.")
        return
    with _explaining("score the holdout"):
        predictions = scorer.table(rows := scorer.read(args.data))
    if (script := scorer.script) and script.is_coded:
        if args.holdout and not args.classes.get("settled"):
            truth = read_as_text(args.data, [args.holdout["target"]]).iloc[:, 0].tolist()
            script.classes, script.settled = likeliest_order(predictions, truth, script.classes), True
            predictions = scorer.table(rows)
        print(f"The model does not name its classes. From 0 up, they are {listed(script.classes)}.")
        (args.output / CLASSES_FILE).write_text(json.dumps(script.classes), encoding="utf-8")
    predictions.to_csv(args.output / PREDICTIONS_FILE, index=False)
    print(f"Scored {len(predictions)} rows.")
    if scorer.threshold is not None:
        (args.output / THRESHOLD_FILE).write_text(json.dumps(scorer.threshold), encoding="utf-8")
    if args.holdout:
        target, slices = args.holdout["target"], args.holdout["slices"]
        cells = read_as_text(args.data, [target, *slices])
        if slices:
            cells[slices].to_csv(args.output / SLICES_FILE, index=False)
        if args.trained:
            unseen = unseen_rows(args.trained, args.data, target, args.holdout["matching"])
            (args.output / UNSEEN_FILE).write_text(json.dumps(unseen), encoding="utf-8")
        if not args.holdout.get("importance", True):
            return
        try:
            found = importance(partial(scorer.table, labels=False), rows, cells[target], args.holdout["task"])
        except Exception as error:
            # A model may refuse rows that cannot occur. Its predictions still stand.
            print(f"Feature importance could not be measured: {error}")
        else:
            (args.output / IMPORTANCE_FILE).write_text(json.dumps(found), encoding="utf-8")


if __name__ == "__main__":
    sys.exit(exit_code_of(main))
