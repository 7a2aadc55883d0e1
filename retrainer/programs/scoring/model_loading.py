"""Loads an MLflow model's folder."""

from __future__ import annotations

import pickle
import sys
from pathlib import Path
from typing import Any

import yaml

from ..common.errors import InputError

_BUNDLED_METADATA = {"task", "target", "columns"}


def load_model(folder: Path) -> tuple[Any, Any]:
    """MLflow's pyfunc, and the library's own object inside it.

    The first is None for a bundled trainer's model, which is read as its MLmodel file describes it: importing
    MLflow takes longer than all the rest of scoring a few rows. The second is None for a PythonModel.
    """
    try:
        described = yaml.safe_load((folder / "MLmodel").read_bytes())
        flavor = described["flavors"].get("sklearn", {})
        whole = described["flavors"].get("python_function", {"loader_module": True}).get("loader_module")
    except (FileNotFoundError, yaml.YAMLError, KeyError, TypeError, AttributeError):
        whole = False
    if not whole:
        raise _damaged(folder / "MLmodel")
    pickled = flavor.get("serialization_format") in ("pickle", "cloudpickle")
    if pickled and set(described.get("metadata") or ()) >= _BUNDLED_METADATA:
        if flavor.get("code"):
            sys.path.insert(0, str(folder.absolute() / flavor["code"]))
        file = folder / flavor["pickled_model"]
        try:
            with file.open("rb") as pickled_model:
                return None, pickle.load(pickled_model)
        except (FileNotFoundError, EOFError, pickle.UnpicklingError) as error:
            raise _damaged(file) from error
    import mlflow.pyfunc

    pyfunc = mlflow.pyfunc.load_model(str(folder))
    if not hasattr(pyfunc, "get_raw_model"):
        # An older MLflow.
        return pyfunc, mlflow.sklearn.load_model(str(folder)) if flavor else None
    try:
        return pyfunc, pyfunc.get_raw_model()
    except NotImplementedError:
        return pyfunc, None


def _damaged(file: Path) -> InputError:
    return InputError(f"{file} is damaged or missing.", "Restore it from a backup.")
