"""A check job's outputs as arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from retrainer.core.gate.holdout import Array, Holdout, Predictions
from retrainer.core.gate.load_predictions import encode_labels, encode_predictions, with_stakes_of
from retrainer.core.records import Dataset
from retrainer.core.records.formatting import describe_time
from retrainer.programs.checks import evidence
from retrainer.programs.checks.broken_columns import SHORTEST_STRETCH
from retrainer.programs.checks.evidence import TRUTH, Evidence
from retrainer.programs.portable.cells.canonical import canonical_label, sorted_classes
from retrainer.programs.scoring.predictions import PREDICTION, PROBABILITY


@dataclass(frozen=True)
class Scored:
    """Some rows' labels, with one model's predictions of them."""

    holdout: Holdout
    predictions: Predictions

    @property
    def truth(self) -> Array:
        return self.holdout.truth

    def at(self, rows: Array) -> Self:
        return type(self)(self.holdout.at(rows), self.predictions.at(rows))


@dataclass(frozen=True)
class CheckedRows:
    """The new rows, oldest first. `programs.checks.evidence` describes each table.

    Attributes:
        summary: The job's summary.
        marks: Each new row's ids, its time and its anomalies.
        new: The champion's predictions of the new rows. None if it could not score them, or there are none.
        reference: Its predictions of its own holdout.
        learned: A fresh forest's predictions of the new rows, and of the champion's last rows.
    """

    summary: dict[str, Any]
    marks: pd.DataFrame
    new: Scored | None
    reference: Scored | None
    learned: tuple[Scored, Scored] | None

    def ids(self, column: str = "id") -> Array:
        return np.array([int(cell) for cell in self.marks.get(column, ())], dtype=np.uint64)

    @property
    def revised(self) -> Array:
        """Whether each row is an old one, among which labels have changed. The others were appended."""
        return np.array([cell == "1" for cell in self.marks.get("revised", ())], dtype=bool)

    @property
    def times(self) -> Array:
        """NaN where nothing says when a row is from."""
        return np.array([float(cell or "nan") for cell in self.marks.get("time", ())])

    def segments(self, rows: Array) -> Iterator[tuple[str, Array]]:
        """Each value of each column with few values, in words, with those of the rows that have it."""
        for number, (name, values) in enumerate(self.summary["segments"].items()):
            codes = self.marks[f"segment_{number}"].to_numpy()[rows]
            for code, value in enumerate(values):
                if len(chosen := rows[codes == str(code)]) >= SHORTEST_STRETCH:
                    yield f"{name!r} is {value!r}", chosen

    def describe(self, rows: Array) -> str:
        """Names some of the appended rows, or some of the revised ones, given by their numbers."""
        revised = self.revised
        kin = np.flatnonzero(revised == revised[rows[0]])
        total = self.summary["revised" if revised[rows[0]] else "appended"]
        share, partly = total / len(kin), len(rows) < len(kin)
        which = f"the {total:,} {'old rows among which labels changed' if revised[rows[0]] else 'new rows'}"
        if partly:
            which = f"{'about ' if share > 1 else ''}{round(len(rows) * share):,} of {which}"
        if len(times := self.times[rows][np.isfinite(self.times[rows])]):
            first, last = (
                describe_time(each, dated=self.summary["dated"]) for each in (min(times), max(times))
            )
            return f"{which} ({self.summary['clock']!r} from {first} to {last})"
        start, end = round((rows[0] - kin[0]) * share) + 1, round((rows[-1] + 1 - kin[0]) * share)
        return f"{which} (about numbers {start:,} to {end:,}, in file order)" if partly else which


def batch_from(found: Evidence, *, classes: bool, stakes: Dataset | None = None) -> CheckedRows:
    """`stakes` has the positive class and the costs."""
    tables = {name: table for name, table in found.tables.items() if TRUTH in table}
    labels = sorted_classes(label for table in tables.values() for label in _labels(table)) if classes else []

    def scored(name: str) -> Scored | None:
        if (table := tables.get(name)) is None or "unscored" in found.summary:
            return None
        holdout = Holdout(encode_labels(table[TRUTH], labels), np.arange(len(table)), labels)
        return Scored(
            with_stakes_of(stakes, holdout) if stakes else holdout, encode_predictions(table, labels)
        )

    new, recent = scored(evidence.LEARNED_NEW), scored(evidence.LEARNED_RECENT)
    marks = found.tables.get(evidence.MARKS, pd.DataFrame())
    learned = (new, recent) if new and recent else None
    return CheckedRows(found.summary, marks, scored(evidence.NEW), scored(evidence.REFERENCE), learned)


def _labels(table: pd.DataFrame) -> set[str]:
    rated = [name.removeprefix(PROBABILITY) for name in table.columns if name.startswith(PROBABILITY)]
    return set(map(canonical_label, {*table[TRUTH].unique(), *table[PREDICTION].unique(), *rated}))
