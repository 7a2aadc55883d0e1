"""Scores a file on this machine with a registered model, in that model's environment."""

import json
import subprocess
import tempfile
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from retrainer.backends.local.environments import activated, ensure_environment, python_of
from retrainer.backends.local.locks import locked
from retrainer.backends.local.workspace import IN_USE_LOCK, LocalWorkspace
from retrainer.core.code import BUNDLED_PACKAGE, bundled_code
from retrainer.core.errors import RetrainerError, UsageError
from retrainer.core.packages import packages_of_model
from retrainer.core.progress import Note, announce
from retrainer.core.records import ModelVersion
from retrainer.core.workspace import Workspace
from retrainer.training.cells import folded
from retrainer.training.columns import formatted_numbers, refuse_formatted
from retrainer.training.predictions import PREDICTIONS_FILE, read_as_text
from retrainer.training.preparing import SCHEMA_FILE
from retrainer.training.reading import Table, first_row, read_table, with_blanks, write_table


def predict(
    owner: Workspace, here: LocalWorkspace, model: ModelVersion, data: Path, variables: dict[str, str]
) -> pd.DataFrame:
    """One row of text for each row of `data`. `owner` holds the model, and may be another workspace."""
    lineage, layout = model.lineage, here.layout
    if lineage is None:
        raise UsageError(
            f"retrainer did not register version {model.version}, so its environment is unknown.",
            "Use `mlflow models predict`, or choose another with --version.",
        )
    preparation = lineage.data.preparation
    table = _read(data, preparation.columns, preparation.target)
    rows = with_blanks(table.frame, preparation.na_values)
    schema, files = owner.resources.schema(lineage.data), owner.models.fetch(model)
    numbers = set(map(folded, lineage.data.features)) - set(map(folded, json.loads(schema)["text"]))
    refuse_formatted(formatted_numbers(rows, [name for name in rows.columns if folded(name) in numbers]))
    for note in table.notes:
        announce(Note(note))
    with locked(layout.lock(IN_USE_LOCK), shared=True), tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        environment = (
            ensure_environment(layout, packages_of_model(files, lineage.environment))
            if lineage.environment.reference
            else here.resources.restore_environment(lineage.environment)
        )
        (scratch / SCHEMA_FILE).write_text(schema, encoding="utf-8")
        (scratch / BUNDLED_PACKAGE).mkdir()
        for name, source in bundled_code().files.items():
            (scratch / name).write_bytes(source.read_bytes())
        write_table(rows, scratch / "rows.csv")
        flags = [f"--model={files}", "--data=rows.csv", f"--schema={SCHEMA_FILE}", "--output=."]
        done = subprocess.run(
            [python_of(layout, environment), "-m", f"{BUNDLED_PACKAGE}.predict", *flags],
            cwd=scratch,
            env=activated(layout, environment, scratch / "bin") | variables,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            check=False,
        )
        lines = done.stderr.splitlines()
        if done.returncode == 2 and lines:
            raise UsageError(lines[-1].removeprefix("Error: "))
        if done.returncode:
            raise RetrainerError(
                f"Version {model.version} could not score {data.name}.",
                "Check that the file's columns hold what they held in training.",
                "\n".join(lines[-20:]),
            )
        for warning in _warnings(lines):
            announce(Note(warning))
        return read_as_text(scratch / PREDICTIONS_FILE)


def _read(data: Path, columns: tuple[str, ...], target: str) -> Table:
    """Where the training file had no header, this one may have one, or may lack the target."""
    if not columns:
        return read_table(data)
    first = [folded(cell) for cell in first_row(data)]
    if set(first) <= set(map(folded, columns)):
        return read_table(data)
    return read_table(
        data, columns=[name for name in columns if name != target or len(first) == len(columns)]
    )


def _warnings(lines: Iterable[str]) -> list[str]:
    return list(
        dict.fromkeys(line.partition("UserWarning: ")[2] for line in lines if "UserWarning: " in line)
    )
