"""Runs a pipeline's prepare steps on rows.

A model that has such steps carries this file as its MLflow loader, so it imports nothing of retrainer's.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

# What pandas calls the row numbers that `to_csv` writes unless it is told not to.
ROW_NUMBERS = r"Unnamed: \d+(\.\d+)*$"
_RUN_VARIABLES = ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_", "MLFLOW_TRACKING_", "MLFLOW_REGISTRY_")


class StepError(ValueError):
    """The steps failed, or gave something else than one row for each row."""


class PrepareSteps:
    def __init__(self, manifest: dict[str, Any], code: Path) -> None:
        """`code` holds a folder for each step."""
        if manifest["format"] != 1:
            raise StepError("A later release of retrainer saved this model's prepare steps.")
        self._steps, self._result, self._code = manifest["steps"], manifest["result"], code.absolute()
        # The prepared columns that were text in training. A batch may by chance hold only digits there.
        self.text: list[str] = list(manifest.get("text", ()))

    @classmethod
    def of_model(cls, folder: Path) -> PrepareSteps | None:
        file = folder / "prepare_steps.json"
        return cls(json.loads(file.read_bytes()), folder / "prepare") if file.is_file() else None

    def run(self, rows: pd.DataFrame) -> pd.DataFrame:
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name)
            outputs: dict[tuple[str, ...], Path] = {}
            (scratch / "data").mkdir()
            rows.to_csv(raw := scratch / "data" / "train.csv", index=False)
            for step in self._steps:
                home = scratch / "steps" / step["name"]
                paths = {key: raw.parent if is_folder else raw for key, is_folder in step["data"].items()}
                paths.update({key: outputs[tuple(link)] for key, link in step["links"].items()})
                for output, (key, kind) in step["outputs"].items():
                    (folder := home / "outputs" / output).mkdir(parents=True)
                    paths[key] = outputs[step["name"], output] = (
                        folder / output if kind == "uri_file" else folder
                    )
                self._run_step(step, home / "work", {key: str(path) for key, path in paths.items()})
            prepared = _table_in(outputs[tuple(self._result)], ".".join(self._result), self.text)
        if len(prepared) != len(rows):
            raise StepError(
                f"The prepare steps turned {len(rows):,} rows into {len(prepared):,}, but must keep them all."
            )
        return prepared

    def _run_step(self, step: dict[str, Any], work: Path, paths: dict[str, str]) -> None:
        (work / "outputs").mkdir(parents=True)
        if (code := self._code / step["name"]).is_dir():
            shutil.copytree(code, work, dirs_exist_ok=True, copy_function=_copy_runnable)
        # What a step logs belongs to its training run, so here it is thrown away.
        variables = {key: each for key, each in os.environ.items() if not key.startswith(_RUN_VARIABLES)}
        variables.update(step["variables"], **paths)
        variables.update(MLFLOW_TRACKING_URI=(work.parent / "runs").as_uri(), MLFLOW_ALLOW_FILE_STORE="true")
        variables["PATH"] = os.pathsep.join(
            [os.path.dirname(sys.executable), variables.get("PATH", os.defpath)]
        )
        with (work.parent / "log").open("w+b") as log:
            ended = subprocess.run(
                ["bash", "-c", step["script"]],
                cwd=work,
                env=variables,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=log,
            )
            log.seek(max(0, log.tell() - 2000))
            said = log.read().decode(errors="replace").strip().splitlines()
        if ended.returncode:
            why = said[-1][:300].rstrip(".") if said else f"exit code {ended.returncode}"
            raise StepError(f"The prepare step {step['name']} failed: {why}.")


def _copy_runnable(source: str, copy: str) -> None:
    """Storage keeps no file modes."""
    shutil.copyfile(source, copy)
    os.chmod(copy, 0o755)


def _table_in(output: Path, name: str, text: list[str]) -> pd.DataFrame:
    found = [each for each in output.rglob("*") if each.suffix.lower() in (".csv", ".parquet")]
    if len(files := [output] if output.is_file() else found) != 1:
        raise StepError(f"The output {name} holds {len(files)} CSV or Parquet files, and must hold one.")
    with files[0].open("rb") as file:
        is_parquet = file.read(4) == b"PAR1"
    if is_parquet:
        return pd.read_parquet(files[0]).reset_index(drop=True)
    return pd.read_csv(files[0], low_memory=False, dtype=dict.fromkeys(text, str))


def features_of(prepared: pd.DataFrame) -> list[str]:
    return list(prepared.columns[~prepared.columns.astype(str).str.match(ROW_NUMBERS)])


class _PreparedModel:
    def __init__(self, folder: Path) -> None:
        import mlflow.pyfunc

        self._steps, self._model = (
            PrepareSteps.of_model(folder),
            mlflow.pyfunc.load_model(str(folder / "model")),
        )

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        assert self._steps is not None
        inputs = self._model.metadata.get_input_schema()
        named = (each.name for each in inputs or () if getattr(each.type, "name", "") == "string")
        self._steps.text = list(filter(None, {*self._steps.text, *named}))
        prepared = self._steps.run(pd.DataFrame(rows))
        return self._model.predict(prepared[self._columns() or features_of(prepared)], params)

    def _columns(self) -> list[str]:
        inputs = self._model.metadata.get_input_schema()
        if inputs is not None and inputs.has_input_names():
            return list(inputs.input_names())
        try:
            return list(self._model.get_raw_model().feature_names_in_)
        except (AttributeError, NotImplementedError):
            return []


def _load_pyfunc(path: str) -> _PreparedModel:
    return _PreparedModel(Path(path))
