"""Tries a pipeline's prepare steps on a sample, in the environment in which they would score rows."""

from __future__ import annotations

import json
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .common.clean_csv import CsvTable, header_of, numbers_of
from .common.errors import InputError, listed
from .common.files import STEPS_FOLDER, SUMMARY_FILE
from .common.job import parser_of, read_json, refusal, run, write_json
from .scoring.prepare_steps import PrepareSteps, StepError, features_of

_SAMPLE_ROWS = 5000
_FITS = (
    "Rows must get the same result in any batch. Move fitting, filling and sorting into the training step."
)
_NEEDS_TARGET = "Rows to score lack that. Pass it on only if it is there, and use it in the training step."
_FAILS = "Drop rows and split them in a later step. A prepare step gets the model's packages, and raw rows."


def odd_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Each column's first blank, first word and extremes, which filling, clips or a filter would change."""
    places = []
    for _, cells in rows.items():
        numbers = numbers_of(cells)
        ranks = cells.map(cells.value_counts()).to_numpy(float) if np.isnan(numbers).all() else numbers
        is_word = (cells != "").to_numpy() & np.isnan(numbers)
        places += [
            (cells == "").to_numpy().argmax(),
            is_word.argmax(),
            np.nanargmin(ranks),
            np.nanargmax(ranks),
        ]
    return rows.iloc[list(dict.fromkeys(map(int, places)))]


def sample_of(table: CsvTable, columns: list[str]) -> pd.DataFrame:
    """The odd rows of the whole table, and others at random, in the table's order."""
    random, drawn, start = np.random.RandomState(0), [], 0
    odd: list[pd.DataFrame] = []
    for _, chunk in table.chunks(columns):
        chunk.index = pd.RangeIndex(start, start + len(chunk))
        start += len(chunk)
        odd = [odd_rows(pd.concat([*odd, chunk]))]
        drawn.append(chunk.sample(min(len(chunk), _SAMPLE_ROWS), random_state=random))
    usual = pd.concat(drawn)
    rows = pd.concat([*odd, usual.sample(min(len(usual), _SAMPLE_ROWS), random_state=random)])
    return rows[~rows.index.duplicated()].sort_index().reset_index(drop=True)


def differing(one: pd.DataFrame, other: pd.DataFrame) -> list[str]:
    def agree(first: pd.Series[Any], second: pd.Series[Any]) -> bool:
        texts = [each.astype(object).where(each.notna(), "").astype(str) for each in (first, second)]
        close = np.isclose(numbers_of(texts[0]), numbers_of(texts[1]), rtol=1e-6, atol=1e-12)
        return bool((close | (texts[0].to_numpy() == texts[1].to_numpy())).all())

    names = dict.fromkeys([*features_of(one), *features_of(other)])
    return [name for name in names if not (name in one and name in other and agree(one[name], other[name]))]


def check(steps: PrepareSteps, sample: pd.DataFrame, labels: list[str]) -> list[str]:
    """The prepared columns that are text. Raises InputError for steps that would not score as they trained.

    `labels` are the columns that rows to score lack: the target, and any weight.
    """
    rows, target = sample.drop(columns=labels), listed(labels)
    order = np.random.RandomState(0).permutation(len(sample))
    relabelled = sample.assign(**{name: sample[name].to_numpy()[order] for name in labels})
    subsets = [rows.sample(frac=0.5, random_state=0), odd_rows(rows), rows.tail(1)]
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        runs = [pool.submit(steps.run, each) for each in (sample, rows, relabelled, *subsets)]

    def result(number: int, when: str, remedy: str) -> pd.DataFrame:
        try:
            return runs[number].result()
        except StepError as error:
            raise InputError(f"{error}{when}", remedy) from None

    trained, whole = result(0, "", _FAILS), result(1, f" That is so only without {target}.", _NEEDS_TARGET)
    for number, subset in enumerate(subsets, 3):
        part = result(number, f" That is so only on a batch of {len(subset):,}.", _FITS)
        if changed := differing(whole.iloc[subset.index], part):
            raise InputError(f"The prepare steps make {listed(changed, 4)} depend on the other rows.", _FITS)
    # The target itself may be passed on, under any name and in any coding.
    own = differing(trained.iloc[order], result(2, "", _FAILS))
    passed = [name for name in trained if name not in whole and name not in own]
    if changed := differing(trained.drop(columns=passed), whole):
        raise InputError(f"The prepare steps make {listed(changed, 4)} depend on {target}.", _NEEDS_TARGET)
    return [name for name in features_of(whole) if str in set(map(type, whole[name]))]


def main() -> None:
    parser = parser_of(__doc__, "train", "holdout", "schema")
    parser.add_argument("--steps", type=json.loads, required=True)
    parser.add_argument("--target", required=True)
    parser.add_argument("--weight")
    args = parser.parse_args()
    labels = [args.target, *filter(None, [args.weight])]
    offered = {*read_json(args.schema)["features"], *labels}
    columns = [name for name in header_of(args.train) if name in offered]
    steps = PrepareSteps(args.steps, Path(__file__).parents[1] / STEPS_FOLDER)
    summary: dict[str, Any]
    try:
        summary = {"text": check(steps, sample_of(CsvTable([args.train, args.holdout]), columns), labels)}
    except InputError as error:
        summary = refusal(error)
    write_json(args.output / SUMMARY_FILE, summary)
    print(json.dumps(summary))


if __name__ == "__main__":
    run(main)
