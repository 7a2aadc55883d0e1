"""Takes the cells out of a DataFrame, whatever types pandas has given its columns."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from .spelling import nested_as_json

# Among a DataFrame's attrs: its cells are already spelled as a job gets them, with times in UTC and no zone.
AS_TRAINED = "times_as_trained"
# Up to this many, looking for repeated values takes longer than reading each.
FEW_ROWS = 8


def with_fields(rows: pd.DataFrame, wanted: Iterable[str]) -> pd.DataFrame:
    """Adds each wanted column such as `address.city` that is a field of a column of structs."""

    def field(cell: Any, path: str) -> Any:
        if not isinstance(cell, dict) or path in cell:
            return cell.get(path) if isinstance(cell, dict) else None
        head = next((key for key in cell if path.startswith(f"{key}.")), None)
        return None if head is None else field(cell[head], path[len(str(head)) + 1 :])

    found = {}
    for name in (each for each in wanted if "." in each and each not in rows.columns):
        head = next((key for key in rows.columns if name.startswith(f"{key}.")), None)
        if head is not None and all(isinstance(cell, dict) for cell in rows[head].dropna()):
            cells = [field(cell, name[len(str(head)) + 1 :]) for cell in rows[head]]
            found[name] = pd.Series(cells, rows.index, dtype=object)
    return rows.assign(**found) if found else rows


def converted(column: Any, convert: Callable[[Any], Any], dtype: Any = object) -> Any:
    """An array of what `convert` makes of each cell of a Series or an array. Equal cells share one call.

    It is given a list or an object as JSON, and None for a blank.
    """
    cells = np.asarray(column if column.dtype == object else widened(column).astype(object))
    codes: Any = slice(-1)
    if len(cells) <= FEW_ROWS:
        values: Any = [None if pd.isna(each) else each for each in map(nested_as_json, cells)]
    else:
        try:
            codes, values = pd.factorize(cells)
        except TypeError:
            codes, values = pd.factorize(pd.Series(cells).map(nested_as_json).to_numpy())
    # factorize gives a blank the code -1, which picks the last entry.
    return np.array([*map(convert, values), convert(None)], dtype)[codes]


def whole(cell: Any) -> Any:
    """7 for 7.0, since pandas makes floats of whole numbers that have a blank among them."""
    return int(Decimal(str(cell))) if isinstance(cell, float) and cell.is_integer() else cell


def widened(column: pd.Series[Any]) -> pd.Series[Any]:
    """A 32-bit 0.1 is read from a file as 0.1, and not as 0.10000000149."""
    if column.dtype.kind == "f" and str(column.dtype).lower() in ("float32", "float[pyarrow]"):
        narrow = column.to_numpy(dtype=np.float32, na_value=np.nan)
        return pd.Series(narrow.astype(str).astype(np.float64), column.index, name=column.name)
    return column
