"""What a check job writes. It decides nothing: the run does that, by `retrainer.core.new_rows`.

Beside the summary there is a CSV file for each table. A table of predictions also has the column `truth`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.clean_csv import read_as_text
from ..common.files import SUMMARY_FILE
from ..common.job import read_json, write_json

# CHECK_REVISION in the job's fingerprint follows this, so that no run reads another format.
FORMAT = 1
TRUTH = "truth"
# For each new row, oldest first: its ids, its time and whether it is revised, then a 0 or 1 for each of the
# summary's anomalies, then the number of its value in each of the summary's segments.
MARKS = "marks"
# The champion's predictions of those rows, and of its own holdout.
NEW, REFERENCE = "new", "reference"
# A fresh forest's predictions of the new rows, and of the champion's last rows.
LEARNED_NEW, LEARNED_RECENT = "learned_new", "learned_recent"


@dataclass
class Evidence:
    summary: dict[str, Any]
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, table in self.tables.items():
            table.to_csv(folder / f"{name}.csv", index=False)
        write_json(folder / SUMMARY_FILE, {"format": FORMAT, **self.summary})

    @classmethod
    def read(cls, folder: Path) -> Evidence:
        tables = {file.stem: read_as_text(file) for file in folder.glob("*.csv")}
        return cls(read_json(folder / SUMMARY_FILE), tables)
