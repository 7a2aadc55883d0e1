import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from retrainer.programs.dataset.split_hash import row_positions, validation_rows
from retrainer.programs.dataset.target import LabelCounts
from retrainer.programs.prepare.part_writer import batch_positions
from retrainer.programs.reader.arrays import Cells
from tests.project import customers

COLUMNS = ["usage", "visits", "plan"]


def held_out(frame, columns, fraction):
    return row_positions(frame, columns) < fraction


def test_positions_in_bulk_are_those_row_by_row():
    source = random.Random(0)
    pieces = [
        "0",
        "1",
        "19",
        "000",
        "-",
        ".",
        "e",
        "E",
        "x",
        "É",
        " ",
        "_",
        '"',
        "NA",
        "2024-01-31",
        " 00:00:00",
    ]
    cells = ["".join(source.choices(pieces, k=source.randint(0, 6))) for _ in range(20_000)]
    frame = pd.DataFrame({"b": cells, "A": cells[::-1]})
    batch = {name: Cells(pa.array(frame[name]), np.arange(len(frame))) for name in frame}
    assert (batch_positions(batch, ["b", "A"]) == row_positions(frame, ["b", "A"])).all()


def test_a_date_keeps_its_side_when_its_column_gains_a_clock():
    spellings = ["2024-01-31", "2024-01-31 00:00:00", "2024-01-31 00:00:00.000000"]
    assert len(set(row_positions(pd.DataFrame({"day": spellings}), ["day"]))) == 1


@pytest.mark.parametrize("seed", range(10))
def test_a_row_keeps_its_side_as_the_data_grows_moves_and_is_respelled(seed):
    before = customers(200, seed).astype(str)
    after = pd.concat([before, customers(100, seed + 100).astype(str)], ignore_index=True)
    after = after.assign(visits=after["visits"] + ".0", churn="relabelled", new="x").sample(
        frac=1, random_state=seed
    )
    sides = pd.Series(held_out(after.iloc[:, ::-1], COLUMNS[::-1], 0.2), after.index)
    assert sides.sort_index()[:200].tolist() == held_out(before, COLUMNS, 0.2).tolist()


def test_the_fraction_holds_and_a_key_is_never_on_both_sides():
    frame = pd.DataFrame({"key": [str(n % 4000) for n in range(12000)]})
    sides = pd.Series(held_out(frame, ["key"], 0.2))
    assert sides.mean() == pytest.approx(0.2, abs=0.02)
    assert (sides.groupby(frame["key"]).nunique() == 1).all()


def test_scheme_1_positions_never_change():
    """A different number here lets a champion be judged on rows that it trained on."""
    frame = pd.DataFrame({"B": ["1.50", "", "TRUE", "007"], "a": ["x", "é", "NA", "1e40"]})
    assert row_positions(frame, ["B", "a"]).round(8).tolist() == [
        0.64116168,
        0.99705325,
        0.45580296,
        0.67796811,
    ]


def test_validation_keeps_groups_whole_and_every_class_in_training():
    groups = np.repeat(np.random.default_rng(0).random(53), 3)
    labels = np.repeat([0] * 50 + [1] * 2 + [2], 3)
    chosen = validation_rows(groups, labels)
    assert not set(groups[chosen]) & set(groups[~chosen])
    assert (set(labels[~chosen]), set(labels[chosen])) == ({0, 1, 2}, {0, 1})


@pytest.mark.parametrize(
    ("values", "task"),
    [
        (["a", "b", "c"], "classification"),
        (["0.0", "1.0"], "classification"),
        (range(3, 10), "classification"),
        (["0.5", "1.5", "2.5"], "regression"),
        (range(50), "regression"),
    ],
)
def test_the_task_is_inferred(values, task):
    labels = LabelCounts("y", "text" if "a" in values else "number")
    labels.add(map(str, values), [20] * len(values))
    assert labels.inferred_task() == task
