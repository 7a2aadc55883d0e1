"""Loads the user's function under the name that it has inside a model, and words its failures."""

from __future__ import annotations

import ast
import hashlib
import sys
import traceback
import types
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from ..common.errors import InputError, listed
from ..common.files import FEATURES_FOLDER
from ..portable import portable
from ..portable.cells.schema import Schema

# The top of the job's code.
CODE = Path(__file__).parents[2]


class Function:
    def __init__(self, given: str, target: str) -> None:
        """`given` is its file, relative to the job's code, then a colon and its name."""
        file, _, self.name = given.rpartition(":")
        self._target, self.folder = target, CODE / FEATURES_FOLDER
        self._offered: list[str] = []
        found = sorted(
            each for each in self.folder.rglob("*") if each.is_file() and "__pycache__" not in each.parts
        )
        self.files = {each.relative_to(self.folder).as_posix(): each.read_bytes() for each in found}
        self.package = f"{FEATURES_FOLDER}_{hashlib.sha256(repr(self.files).encode()).hexdigest()[:12]}"
        self.module = ".".join([self.package, *Path(file).with_suffix("").parts[1:]])
        sys.modules.setdefault(self.package, types.ModuleType(self.package)).__path__ = [str(self.folder)]

    def step(self, schema: Schema) -> Any:
        """The model's first step, for every column that the function is offered."""
        kinds = {name: "category" if kind == "text" else kind for name, kind in schema.types.items()}
        kinds |= dict.fromkeys(schema.verbatim, "text") | dict.fromkeys(schema.integers or (), "integer")
        kinds |= dict.fromkeys(schema.typed_lists, "list")
        self._offered = list(schema.features)
        return portable("feature_function").FeatureFunction(
            {name: kinds[name] for name in schema.features}, asdict(schema), (self.module, self.name)
        )

    def requirements(self) -> list[str]:
        """The installed packages that its modules import."""
        trees = [ast.parse(text) for name, text in self.files.items() if name.endswith(".py")]
        nodes = [node for tree in trees for node in ast.walk(tree)]
        names = {each.name for node in nodes if isinstance(node, ast.Import) for each in node.names}
        names |= {node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level}
        own = {part.removesuffix(".py") for name in self.files for part in name.split("/")}
        owners = metadata.packages_distributions()
        found = {
            each
            for name in names
            if (top := name.partition(".")[0]) not in own
            for each in owners.get(top, ())
        }
        return sorted(f"{name}=={metadata.version(name)}" for name in found)

    def refusal(self, what: str, remedy: str) -> InputError:
        return InputError(f"The feature function {self.name} {what}.", remedy)

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except portable("feature_function").WrongResultError as error:
            remedy = "It must return a DataFrame with one row for each row that it is given."
            raise self.refusal(str(error), f"{remedy} Filter rows in the data or the query.") from None
        except (Exception, SystemExit) as error:
            frames = [
                each
                for each in traceback.extract_tb(error.__traceback__)
                if str(self.folder) in each.filename
            ]
            where = f" at {Path(frames[-1].filename).name}, line {frames[-1].lineno}" if frames else ""
            text = str(error)[:300].replace(f"{self.package}.", "").rstrip(".")
            raise self.refusal(
                f"raised {type(error).__name__}{where}: {text}", self._remedy(error)
            ) from error

    def _remedy(self, error: BaseException) -> str:
        if isinstance(error, ImportError):
            return "Declare that package in the spec's environment, or put the module beside the function."
        if isinstance(error, OSError):
            return 'Open a file that is beside the module as Path(__file__).with_name("NAME").'
        if isinstance(error, (KeyError, AttributeError)) and repr(self._target) in str(error):
            return "It never sees the target, which is unknown when a row is scored."
        return f"It gets a DataFrame with the columns {listed(self._offered, 30)}."
