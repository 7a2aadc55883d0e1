"""Puts a pipeline's prepare steps in front of its model, so that the whole takes raw rows."""

import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import yaml

from retrainer.core.base.hashing import file_digest
from retrainer.core.code.dependencies import pip_name
from retrainer.core.errors import UsageError
from retrainer.core.records.jobs import PipelineRequest
from retrainer.core.spec.commands import shell_script, variable_for
from retrainer.programs import scoring
from retrainer.programs.common.files import MANIFEST_FILE, MODEL_FOLDER, STEPS_FOLDER

# By its path, since importing it would load pandas.
_LOADER = Path(scoring.__file__).with_name("prepare_steps.py")
_ENVIRONMENT_FILES = ("conda.yaml", "python_env.yaml", "requirements.txt")


def steps_manifest(graph: PipelineRequest) -> dict[str, Any]:
    """All that `programs.scoring.prepare_steps` needs to run them, but their code."""
    steps = []
    for name in graph.prepare:
        step, request = graph.steps[name], graph.steps[name].request
        values = {variable_for(f"inputs.{key}"): str(each) for key, each in request.inputs.items()}
        steps.append(
            {
                "name": name,
                "script": shell_script(request.command),
                "variables": request.environment_variables | values | {variable_for("name"): name},
                "data": {variable_for(f"inputs.{key}"): each for key, each in step.data.items()},
                "links": {variable_for(f"inputs.{key}"): each for key, each in step.links.items()},
                "outputs": {
                    key: [variable_for(f"outputs.{key}"), kind] for key, kind in request.outputs.items()
                },
            }
        )
    packages = graph.steps[graph.prepare[0]].request.environment.packages.pip
    return {
        "format": 1,
        "steps": steps,
        "result": graph.prepared,
        "text": graph.text,
        "requirements": packages,
    }


def write_steps(folder: Path, graph: PipelineRequest, snapshot: Callable[[str], Path]) -> None:
    """`snapshot` gives the folder of a version of code."""
    for name in graph.prepare:
        shutil.copytree(snapshot(graph.steps[name].request.code), folder / STEPS_FOLDER / name)
    (folder / MANIFEST_FILE).write_text(json.dumps(steps_manifest(graph), indent=2), encoding="utf-8")


def with_preparation(model: Path, steps: Path) -> None:
    """Makes `model` an MLflow model that holds the one that was there, and what `write_steps` wrote."""
    try:
        described = yaml.safe_load((model / "MLmodel").read_bytes())
        pyfunc = dict(described["flavors"]["python_function"])
    except (yaml.YAMLError, KeyError, TypeError, ValueError):
        raise UsageError("Its MLmodel file has no python_function flavour.", "Save it with MLflow.") from None
    with tempfile.TemporaryDirectory(dir=model.parent) as scratch:
        inner = model.rename(Path(scratch, MODEL_FOLDER))
        shutil.copytree(steps, model)
        inner = inner.rename(model / MODEL_FOLDER)
    # The name holds a hash, so models saved by different releases can be loaded side by side.
    loader = f"retrainer_prepare_{file_digest(_LOADER)[:12]}"
    (model / "code").mkdir()
    shutil.copyfile(_LOADER, model / "code" / f"{loader}.py")
    for name in _ENVIRONMENT_FILES:
        if (inner / name).is_file():
            shutil.copyfile(inner / name, model / name)
    _add_requirements(model, json.loads((model / MANIFEST_FILE).read_bytes())["requirements"])
    flavor = {key: pyfunc[key] for key in ("env", "python_version") if key in pyfunc}
    outer = {
        key: described[key] for key in ("mlflow_version", "run_id", "utc_time_created") if key in described
    }
    outer["flavors"] = {"python_function": flavor | {"loader_module": loader, "code": "code"}}
    (model / "MLmodel").write_text(yaml.safe_dump(outer), encoding="utf-8")


def _add_requirements(model: Path, requirements: list[str]) -> None:
    """MLflow lists only what the model imports, and the steps may import any package that they had."""
    if not (file := model / "requirements.txt").is_file():
        return
    listed = file.read_text(encoding="utf-8").splitlines()
    names = {None, *map(pip_name, listed)}
    more = [line for line in requirements if pip_name(line) not in names]
    file.write_text("\n".join([*listed, *more, ""]), encoding="utf-8")
    if more and (conda := model / "conda.yaml").is_file():
        described = yaml.safe_load(conda.read_bytes())
        for each in described.get("dependencies", ()):
            if isinstance(each, dict) and "pip" in each:
                each["pip"] += more
        conda.write_text(yaml.safe_dump(described), encoding="utf-8")
