"""A model's first step with `data.features`: types the raw columns, and gives them to the user's function."""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from .cells.frames import converted
from .cells.reading import ColumnReading
from .cells.schema import Schema
from .cells.spelling import nested_value, spelling
from .raw_rows import RawRows, numbers_in, read


class WrongResultError(ValueError):
    """The function has returned something other than its rows. The text follows "The function"."""


class FeatureFunction(RawRows):
    """`entry` is a module and its function. Here a column's kind may also be integer, boolean or list."""

    def __init__(self, columns: dict[str, str], schema: dict[str, Any], entry: tuple[str, str]) -> None:
        super().__init__(columns, schema)
        self.entry = entry

    def fit(self, X: Any, y: Any = None) -> FeatureFunction:
        """Keeps the shape of one cell of each text column, such as x1@x.x, which tells nothing of its row."""
        texts = (name for name, kind in self.columns.items() if kind in ("category", "text"))
        cells = {name: next(filter(None, X[name]), "") for name in texts}
        self.shapes_ = {
            name: re.sub(r"[^\W\d]+", "x", re.sub(r"\d", "1", str(cell)[:200]))
            for name, cell in cells.items()
        }
        super().fit(X, y)
        return self

    def transform(self, X: Any) -> pd.DataFrame:
        return self.apply(self.typed(X))

    def typed(self, X: Any) -> pd.DataFrame:
        """Integers and booleans are still floats here, with NaN for a blank."""
        return pd.DataFrame(
            {reading.name: self._typed(kind, reading, column) for kind, reading, column in self._picked(X)}
        )

    def apply(self, rows: pd.DataFrame) -> pd.DataFrame:
        """One row's blank must not turn the integers of the other rows into floats, so it is called apart."""
        narrow = [name for name in rows.columns if self.columns[name] in ("integer", "boolean")]
        wide = (rows[narrow] % 1 != 0) | (rows[narrow].abs() >= 2**63)
        groups = wide.groupby(narrow).indices.values() if wide.to_numpy().any() else [np.arange(len(rows))]
        results = []
        for places in map(np.asarray, groups):
            part = rows.iloc[places].reset_index(drop=True)
            for name in narrow:
                fits = not wide[name].iloc[places[:1]].any()
                if self.columns[name] == "boolean":
                    part[name] = part[name].astype(bool) if fits else part[name].astype(object)
                elif fits:
                    part[name] = part[name].astype(np.int64)
            results.append(self._called(part).set_axis(places))
        return pd.concat(results).sort_index() if len(results) > 1 else results[0]

    def _called(self, rows: pd.DataFrame) -> pd.DataFrame:
        """pandas' `str` fails on a column of nothing but blanks, so a row with text is added to such rows."""
        function, shapes = load(*self.entry), getattr(self, "shapes_", {})
        blank = {name: each for name, each in shapes.items() if name in rows and rows[name].isna().all()}
        try:
            return _checked(function(rows.copy() if blank else rows), len(rows))
        except (AttributeError, KeyError, TypeError, ValueError):
            if not (blank and len(rows)):
                raise
        more = pd.concat([rows, rows[:1].assign(**blank)], ignore_index=True)
        return _checked(function(more), len(more))[:-1]

    def _typed(self, kind: str, reading: ColumnReading, column: pd.Series[Any]) -> Any:
        if reading.type == "number":
            return numbers_in(reading, column)
        if kind == "date":
            times = pd.Series(read(reading, column, dtype="M8[us]"))
            # None says that only some had a zone.
            zoned = Schema.of(self.schema).zones.get(reading.name, False)
            return times if zoned is False else times.dt.tz_localize("UTC")
        if kind == "boolean":
            return read(reading, column)
        if kind == "list":
            # Each row gets a list of its own, which the function may change.
            return pd.Series([*map(_parsed_json, converted(column, lambda cell: cell))], dtype=object)

        def text_or_nan(text: str | None) -> Any:
            return text if text and (reading.verbatim or spelling(text)) else np.nan

        return pd.Series(read(reading, column, text_or_nan, object), dtype=object)


def _parsed_json(text: Any) -> Any:
    try:
        return nested_value(text)
    except (ValueError, TypeError):
        return text or None


def _checked(result: Any, rows: int) -> pd.DataFrame:
    if not isinstance(result, pd.DataFrame):
        raise WrongResultError(
            f"returned {'None' if result is None else type(result).__name__}, and not a DataFrame"
        )
    if len(result) != rows:
        raise WrongResultError(f"was given {rows:,} rows and returned {len(result):,}")
    result = result.set_axis([str(name) for name in result.columns], axis="columns")
    if result.columns.has_duplicates:
        raise WrongResultError(
            f"returned two columns called {result.columns[result.columns.duplicated()][0]!r}"
        )
    # It may have sorted them.
    same_rows = result.index.sort_values().equals(pd.RangeIndex(rows))
    return pd.DataFrame(result.sort_index() if same_rows else result)


@cache
def load(module: str, function: str) -> Callable[[pd.DataFrame], Any]:
    """The module's top package has a hash in its name, so that two models' `helpers` never meet."""
    sys.meta_path.insert(0, _Finder(module))
    found: Callable[[pd.DataFrame], Any] = getattr(import_module(module), function)
    return found


class _Finder:
    """Has the modules of one such package take `import helpers` for the package's own `helpers`."""

    def __init__(self, entry: str) -> None:
        names = entry.split(".")
        self._package = names[0]
        # Where an import is looked for: beside the function's module, then further up.
        self._roots = [names[:end] for end in range(len(names) - 1, 0, -1)]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(f"{self._package}.") else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin, self._import)
        return spec

    def _import(
        self, name: str, scope: Any = None, local: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        top = name.partition(".")[0]
        for root in () if level or top in sys.stdlib_module_names else self._roots:
            folder = Path(sys.modules[self._package].__path__[0], *root[1:])
            if (folder / f"{top}.py").is_file() or any((folder / top).rglob("*.py")):
                module = __import__(".".join([*root, name]), scope, local, fromlist)
                return module if fromlist else sys.modules[".".join([*root, top])]
        return __import__(name, scope, local, fromlist, level)


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, importer: Callable[..., Any]) -> None:
        super().__init__(name, path)
        self._importer = importer

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": self._importer}
        super().exec_module(module)
