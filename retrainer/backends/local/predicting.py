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
from retrainer.core.snapshots import copy_code
from retrainer.core.workspace import Workspace
from retrainer.training.files import SCHEMA_FILE
from retrainer.training.predictions import PREDICTIONS_FILE, read_as_text
from retrainer.training.scoring_rows import clean_rows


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
    if lineage.data.task is None:
        raise UsageError(
            f"Version {model.version} was trained on data with no target, so what it takes is unknown.",
            "Load it with MLflow. `retrainer model list --json` gives its path.",
        )
    preparation = lineage.data.preparation
    schema, files = owner.resources.schema(lineage.data), owner.models.fetch(model)
    with locked(layout.lock(IN_USE_LOCK), shared=True), tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for note in clean_rows(
            data, scratch / "rows.csv", preparation.reading, preparation.target, json.loads(schema)
        ):
            announce(Note(note))
        environment = (
            ensure_environment(layout, packages_of_model(files, lineage.environment))
            if lineage.environment.reference
            else here.resources.restore_environment(lineage.environment)
        )
        (scratch / SCHEMA_FILE).write_text(schema, encoding="utf-8")
        copy_code(bundled_code(), scratch)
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


def _warnings(lines: Iterable[str]) -> list[str]:
    return list(
        dict.fromkeys(line.partition("UserWarning: ")[2] for line in lines if "UserWarning: " in line)
    )
