"""Each folder of the jobs' code says which Python it runs on, and ruff holds its syntax to that."""

import ast
import subprocess
import sys
from importlib.util import resolve_name

import pytest

from retrainer.core.code.snapshot import bundled_code
from tests.project import ROOT

FILES = {tuple(name.split("/")[1:]): path.resolve() for name, path in bundled_code().files.items()}
OLDEST = {
    **dict.fromkeys(["predict", "check_job", "checks", "common", "scoring", "serving"], 8),
    "portable.cells": 8,
    **dict.fromkeys(["training", "metric_job", "metrics", "dataset", "portable"], 10),
    **dict.fromkeys(["features_job", "own_features", "series", "series_check_job"], 10),
    **dict.fromkeys(["prepare_job", "cleaning_job", "monitor_job", "monitoring", "prepare", "reader"], 11),
    "images": 11,
    "prepare_steps_job": 8,
}


def oldest_for(parts):
    top, *rest = (each.removesuffix(".py") for each in parts)
    return OLDEST.get(".".join([top, *rest[:1]])) or OLDEST[top]


@pytest.mark.parametrize("folder", [parts[0] for parts in FILES if parts[1:] == ("__init__.py",)])
def test_a_folder_says_which_python_it_runs_on(folder):
    assert f"Python 3.{OLDEST[folder]}" in FILES[folder, "__init__.py"].read_text()


@pytest.mark.parametrize("minor", [8, 10])
def test_each_file_has_the_syntax_of_its_oldest_python(minor):
    files = [
        path for parts, path in FILES.items() if parts != ("__init__.py",) and oldest_for(parts) == minor
    ]
    options = ["--isolated", "--select=E9", f"--target-version=py3{minor}"]
    checked = subprocess.run(
        [sys.executable, "-m", "ruff", "check", *options, *files], cwd=ROOT, capture_output=True
    )
    assert (len(files) > 20, checked.returncode) == (True, 0), checked.stdout.decode()


def test_no_module_needs_a_newer_python_to_be_imported():
    for parts, file in FILES.items():
        for each in ast.parse(file.read_bytes()).body:
            if isinstance(each, ast.ImportFrom) and each.level:
                name = resolve_name("." * each.level + (each.module or ""), ".".join(["top", *parts[:-1]]))
                imported = [*name.split("."), each.names[0].name][1:]
                assert oldest_for(imported) <= oldest_for(parts), (file, name)
