"""Each folder of training/ says which Python it runs on, and ruff holds its syntax to that."""

import ast
import tomllib
from importlib.util import resolve_name

import pytest

from tests.project import ROOT

TRAINING = ROOT / "training"
OLDEST = {
    **dict.fromkeys(["predict", "check_job", "checks", "common", "scoring", "serving"], 8),
    "portable.cells": 8,
    **dict.fromkeys(["train", "metric_job", "catalog", "dataset", "fit", "frameworks", "portable"], 10),
    **dict.fromkeys(["features_job", "own_features"], 10),
    **dict.fromkeys(["prepare_job", "cleaning_job", "monitor_job", "monitoring", "prepare", "reader"], 11),
}


def oldest_for(parts):
    top, *rest = (each.removesuffix(".py") for each in parts)
    return OLDEST.get(".".join([top, *rest[:1]])) or OLDEST["train" if top.startswith("train_") else top]


@pytest.mark.parametrize("folder", [path.parent.name for path in TRAINING.glob("*/__init__.py")])
def test_a_folder_says_which_python_it_runs_on_and_ruff_agrees(folder):
    targets = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["per-file-target-version"]
    target = next((target for files, target in targets.items() if f"{folder}/*" in files), "py311")
    assert target == f"py3{OLDEST[folder]}"
    assert f"Python 3.{OLDEST[folder]}" in (TRAINING / folder / "__init__.py").read_text()


def test_no_module_needs_a_newer_python_to_be_imported():
    for file in set(TRAINING.rglob("*.py")) - {TRAINING / "__init__.py"}:
        parts = file.relative_to(TRAINING).parts
        for each in ast.parse(file.read_bytes()).body:
            if isinstance(each, ast.ImportFrom) and each.level:
                name = resolve_name("." * each.level + (each.module or ""), ".".join(["top", *parts[:-1]]))
                imported = [*name.split("."), each.names[0].name][1:]
                assert oldest_for(imported) <= oldest_for(parts), (file, name)
