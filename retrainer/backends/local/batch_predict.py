"""Scores a file on this machine with a registered model, in its environment and in bounded memory."""

import json
import re
import shutil
import subprocess
import tempfile
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from retrainer.backends.local.envs.resolve import (
    activation_env,
    python_of,
)
from retrainer.backends.local.resources import environment_for
from retrainer.backends.local.state.layout import Layout
from retrainer.core.base.events import Note, emit
from retrainer.core.code.snapshot import BUNDLED_PACKAGE
from retrainer.core.errors import RetrainerError, UsageError
from retrainer.core.monitoring.scored_files import Watch, warn_of_inputs
from retrainer.core.monitoring.scoring_code import write_scoring_code
from retrainer.core.records import ModelVersion
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.programs.common.errors import ERROR_PREFIX
from retrainer.programs.common.files import ROWS_FILE, SCHEMA_FILE
from retrainer.programs.prepare.scoring_rows import clean_rows
from retrainer.programs.scoring.predictions import PREDICTIONS_FILE

_MOST_LINES, _MOST_NOTES, _LONGEST_LINE = 20, 200, 10_000


def predict(
    owner: Workspace,
    layout: Layout,
    model: ModelVersion,
    data: Path,
    into: Path,
    variables: dict[str, str],
    spec: Spec | None = None,
    additions: Sequence[str] = (),
) -> None:
    """`owner` holds the model, and may be another workspace. `additions` may hold explain and interval."""
    lineage = model.lineage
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
    fetched = model.model_copy(update={"path": owner.models.fetch(model)})
    watch = Watch(spec, owner.jobs, owner.store) if spec else None
    score_file(layout, fetched, owner.resources.schema(lineage.data), data, into, variables, watch, additions)


def score_file(
    layout: Layout,
    model: ModelVersion,
    schema: str,
    data: Path,
    into: Path,
    variables: dict[str, str],
    watch: Watch | None = None,
    additions: Sequence[str] = (),
) -> None:
    """Writes one row for each row of `data`, in its order. The model's files are on this machine."""
    assert model.lineage is not None
    assert model.path is not None
    preparation, trained_in = model.lineage.data.preparation, model.lineage.environment
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        for note in clean_rows(
            data, scratch / ROWS_FILE, preparation.reading, preparation.target, json.loads(schema)
        ):
            emit(Note(note))
        if watch:
            warn_of_inputs(watch.jobs, watch.spec, model, scratch / ROWS_FILE)
        environment = environment_for(layout, model.path, trained_in)
        write_scoring_code(
            scratch, model, schema, watch.spec if watch else None, also=watch.waiting_columns if watch else ()
        )
        flags = [f"--model={model.path}", f"--data={ROWS_FILE}", f"--schema={SCHEMA_FILE}", "--output=."]
        code, lines, notes = _run(
            [
                python_of(layout, environment),
                "-u",
                "-m",
                f"{BUNDLED_PACKAGE}.predict",
                *flags,
                *(f"--{each}" for each in additions),
                "--stream",
                "--log=log",
            ],
            scratch,
            activation_env(layout, environment, scratch / "bin") | variables,
        )
        if code == 2 and (
            refusals := [line.partition(ERROR_PREFIX)[2] for line in lines if ERROR_PREFIX in line]
        ):
            raise UsageError(refusals[-1])
        if code:
            raise RetrainerError(
                f"Version {model.version} could not score {data.name}.",
                "Check that the file's columns hold what they held in training.",
                "\n".join(lines),
            )
        for note in notes:
            emit(Note(note))
        if watch:
            watch.keep_log(scratch / "log")
        shutil.move(scratch / PREDICTIONS_FILE, into)


def _run(argv: list[Path | str], folder: Path, variables: dict[str, str]) -> tuple[int, list[str], list[str]]:
    """The exit code, the last lines and the first notes. A user's function may print without end."""
    last, notes = deque[str](maxlen=_MOST_LINES), dict[str, None]()
    with subprocess.Popen(
        argv,
        cwd=folder,
        env=variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        assert process.stdout is not None
        while line := process.stdout.readline(_LONGEST_LINE):
            last.append(line.rstrip())
            if len(notes) < _MOST_NOTES and (found := re.search("(?:^Note|UserWarning): (.+)", line)):
                notes[found[1]] = None
    return process.returncode, list(last), list(notes)
