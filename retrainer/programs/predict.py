"""Scores a clean CSV file with an MLflow model. Runs in that model's own environment."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from .checks.unseen_rows import unseen_rows
from .common.clean_csv import read_as_text
from .common.errors import InputError, listed
from .common.files import CLASSES_FILE, IMAGES_FOLDER, KEPT_FILE, LOGGING_FILE, THRESHOLD_FILE, UNSEEN_FILE
from .common.job import add_images_option, parser_of, read_json, run, write_json
from .portable.cells.images import STORE_VARIABLE
from .scoring.class_answers import likeliest_order
from .scoring.explanations import TYPICAL_FILE
from .scoring.forecasts import ANSWERS, forecast_holdout, forecast_of
from .scoring.mistakes import MISTAKES_FILE, worst_mistakes
from .scoring.permutation_importance import IMPORTANCE_FILE, importance
from .scoring.prediction_log import Logging, log_file
from .scoring.predictions import PREDICTION, PREDICTIONS_FILE, SCALE, SLICES_FILE
from .scoring.scorer import Scorer
from .scoring.script_model import explained


def _stream(scorer: Scorer, args: argparse.Namespace) -> None:
    count, output = 0, args.output / PREDICTIONS_FILE
    with output.open("w", encoding="utf-8", newline="") as file:
        for rows in scorer.read_in_chunks(args.data):
            with _explaining("score the rows"):
                table = scorer.table(rows, extras=True)
                table = scorer.additions(rows, table, explain=args.explain, interval=args.interval)
            table.to_csv(file, index=False, header=not count)
            count += len(rows)
    print(f"Scored {count} rows.")
    if (kept := args.data.with_name(KEPT_FILE)).exists():
        shutil.copyfile(kept, args.output / KEPT_FILE)
    _log(args.log, args.data, output, images=scorer.images)


def _forecast(scorer: Scorer, args: argparse.Namespace) -> None:
    rows = read_as_text(args.data)
    found = scorer.find(list(rows.columns))
    rows = rows[list(found.values())].set_axis(list(found), axis="columns")
    answers = forecast_of(scorer.forecaster, rows).drop(columns="unseen")
    rows = rows.iloc[answers.index]
    table = pd.concat([rows[scorer.forecaster.columns.key], answers[ANSWERS]], axis="columns")
    table.to_csv(args.output / PREDICTIONS_FILE, index=False)
    print(f"Forecast {len(table)} rows.")
    if len(guessed := rows[answers[SCALE].isna()]):
        first = scorer.forecaster.columns.describe(guessed.iloc[0].to_dict())
        print(f"Note: {len(guessed):,} rows are of series with one value or none to go by, such as {first}.")
    with tempfile.TemporaryDirectory() as scratch:
        rows[scorer.columns].to_csv(asked := Path(scratch, "asked.csv"), index=False)
        answers.to_csv(given := Path(scratch, "answers.csv"), index=False)
        _log(args.log, asked, given, logged=bool)


def _log(folder: Path | None, rows: Path, predictions: Path, **options: Any) -> None:
    if folder and (logging := Logging.read(Path(LOGGING_FILE))):
        try:
            log_file(logging, rows, predictions, folder, **options)
        except OSError as error:
            print(f"Note: The predictions could not be logged: {error.strerror}.")


def _forecast_holdout(scorer: Scorer, args: argparse.Namespace) -> None:
    with _explaining("forecast the holdout"):
        found = forecast_holdout(scorer.forecaster, args.history, args.data, args.output, args.series)
    found.to_csv(args.output / PREDICTIONS_FILE, index=False)
    print(f"Forecast {found[PREDICTION].count()} rows.")
    if slices := args.holdout and args.holdout["slices"]:
        read_as_text(args.data, slices)[slices].to_csv(args.output / SLICES_FILE, index=False)


def _score_holdout(scorer: Scorer, args: argparse.Namespace) -> None:
    with _explaining("score the holdout"):
        predictions = scorer.table(rows := scorer.read(args.data))
    if (script := scorer.script) and script.is_coded:
        if args.holdout and not script.settled:
            truth = read_as_text(args.data, [args.holdout["target"]]).iloc[:, 0].tolist()
            script.classes, script.settled = likeliest_order(predictions, truth, script.classes), True
            predictions = scorer.table(rows)
        print(f"The model does not name its classes. From 0 up, they are {listed(script.classes)}.")
        write_json(args.output / CLASSES_FILE, script.classes)
    predictions.to_csv(args.output / PREDICTIONS_FILE, index=False)
    print(f"Scored {len(predictions)} rows.")
    if scorer.threshold is not None:
        write_json(args.output / THRESHOLD_FILE, scorer.threshold)
    if not (holdout := args.holdout):
        return
    target, slices = holdout["target"], holdout["slices"]
    cells = read_as_text(args.data, [target, *slices])
    if slices:
        cells[slices].to_csv(args.output / SLICES_FILE, index=False)
    if args.trained:
        write_json(
            args.output / UNSEEN_FILE, unseen_rows(args.trained, args.data, target, holdout["matching"])
        )
    answer = partial(scorer.table, labels=False)
    if holdout.get("importance", True):
        write_json(args.output / TYPICAL_FILE, scorer.typical_values(rows))
        for name in scorer.images[:1]:
            mistakes = worst_mistakes(rows[name], cells[target], predictions, holdout["task"])
            write_json(args.output / MISTAKES_FILE, mistakes)
        if scorer.columns == scorer.images:
            return
        # Prepare steps take long to start, whatever the number of rows.
        if found := importance(
            answer, rows, cells[target], holdout["task"], at_once=25 if scorer.steps else 1
        ):
            write_json(args.output / IMPORTANCE_FILE, found)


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
    parser = parser_of(__doc__, "model", "data", "schema")
    parser.add_argument("--holdout", type=json.loads, help="its target, task and slices, as JSON")
    parser.add_argument("--classes", type=json.loads, default={}, help="for a script's classifier, as JSON")
    parser.add_argument("--trained", type=Path, help="the model's training rows, if the split has changed")
    parser.add_argument("--history", type=Path, help="for a forecast, the rows before the holdout")
    parser.add_argument("--series", type=int, help="for a forecast, how many of the holdout's will do")
    parser.add_argument("--stream", action="store_true", help="hold only some of the rows at a time")
    parser.add_argument("--log", type=Path, help="with --stream, the folder for the prediction log")
    parser.add_argument("--explain", action="store_true", help="with --stream, add each answer's reasons")
    parser.add_argument("--interval", action="store_true", help="with --stream, add each answer's bounds")
    add_images_option(parser)
    args = parser.parse_args()
    if args.stream:
        os.environ[STORE_VARIABLE] = str(args.data.with_name(IMAGES_FOLDER).absolute())
    with _explaining("be loaded"):
        scorer = Scorer(args.model, {**read_json(args.schema), **args.classes})
    args.output.mkdir(parents=True, exist_ok=True)
    if scorer.forecaster:
        (_forecast if args.stream else _forecast_holdout)(scorer, args)
    else:
        (_stream if args.stream else _score_holdout)(scorer, args)


if __name__ == "__main__":
    run(main)
