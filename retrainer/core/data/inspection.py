"""How a table is read. `rows` and `columns` are the output of `retrainer inspect --json`."""

from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from retrainer.programs.dataset.read_options import Purpose, Reading
from retrainer.programs.images.snapshot import readable
from retrainer.programs.portable.cells.dates import EPOCH
from retrainer.programs.prepare.feature_schema import dates_as_numbers
from retrainer.programs.prepare.profiling import Measures, Profiler
from retrainer.programs.reader.table import open_table


@dataclass(frozen=True)
class Inspection:
    rows: int
    columns: list[dict[str, Any]]
    # Each format, with the number of files in it.
    formats: dict[str, int]
    # What each column holds, in a few words.
    glimpses: list[str]
    notes: list[str]


def inspect_data(source: Path, reading: Reading) -> Inspection:
    with (
        readable(source, reading) as found,
        open_table(found.source, found.reading, Purpose(extra=found.holdout)) as table,
    ):
        profiler = Profiler(table.columns)
        for batch in table.batches():
            profiler.add(batch.cells)
    sample, columns, glimpses = profiler.sample(), [], []
    for name, column in table.columns.items():
        measures = profiler.measures[name]
        entry: dict[str, Any] = {"name": name, "type": column.type, "missing": measures.missing}
        if measures.missing == table.rows:
            glimpses.append("")
        elif column.declared == "image":
            entry["type"] = "image"
            glimpses.append("")
        elif column.type == "number":
            entry |= _statistics(measures, table.rows)
            glimpses.append(f"{entry['min']} to {entry['max']}, mean {entry['mean']:.6g}")
        elif column.type == "date":
            ends = (EPOCH + timedelta(seconds=end) for end in (measures.low, measures.high))
            glimpses.append(" to ".join(str(end).removesuffix(" 00:00:00") for end in ends))
        else:
            common = sample[name][sample[name] != ""].value_counts().index
            glimpses.append(
                ", ".join([*(repr(str(v)[:20]) for v in common[:3]), *(["..."] if len(common) > 3 else [])])
            )
        columns.append(entry)
    doubts = [f"{each.unsettled} Until then it is text." for each in table.columns.values() if each.unsettled]
    notes = [*found.notes, *table.notes, *dates_as_numbers(profiler, sample, table.columns), *doubts]
    return Inspection(table.rows, columns, table.formats, glimpses, notes)


def _statistics(measures: Measures, rows: int) -> dict[str, float]:
    low, high = (
        int(end) if end % 1 == 0 and abs(end) < 2**53 else float(end) for end in (measures.low, measures.high)
    )
    # Rounded, since the last digits of a sum depend on the order of its terms.
    return {"min": low, "max": high, "mean": min(max(float(f"{measures.mean(rows):.12g}"), low), high)}
