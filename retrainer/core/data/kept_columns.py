"""Copies columns of the scored rows, such as their id, in front of the predictions."""

import csv
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from retrainer.core.data.prediction_csv import rows_of
from retrainer.core.errors import RetrainerError
from retrainer.core.records import ModelVersion
from retrainer.core.system.atomic_files import replacing
from retrainer.core.workspace import Resources
from retrainer.training.common.files import KEPT_FILE
from retrainer.training.dataset.column_roles import find_column


@contextmanager
def keeping(
    resources: Resources, model: ModelVersion, data: Path | str, names: Sequence[str], table: Path
) -> Iterator[None]:
    """The block writes the predictions to `table`. For data in Azure, it also puts KEPT_FILE beside that."""
    kept = table.with_name(KEPT_FILE)
    if names and isinstance(data, Path) and model.lineage and model.lineage.data.task:
        # First, so that a misspelt name costs no job.
        from retrainer.training.prepare.scoring_rows import keep_columns

        trained = model.lineage.data
        schema = json.loads(resources.schema(trained))
        keep_columns(data, kept, trained.preparation.reading, trained.preparation.target, schema, names)
    yield
    if names:
        _join(kept, names, table)


def _join(kept: Path, names: Sequence[str], table: Path) -> None:
    header = next(rows_of(kept))
    places = list(dict.fromkeys(header.index(find_column(name, header, "--keep")) for name in names))
    with replacing(table) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        try:
            pairs = zip(rows_of(kept), rows_of(table), strict=True)
            csv.writer(file).writerows([*(own[place] for place in places), *answer] for own, answer in pairs)
        except ValueError:
            raise RetrainerError("The data changed while it was being scored.", "Run this again.") from None
