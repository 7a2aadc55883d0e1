"""Finds a column such as `patient`, whose rows are so alike that a model would only look them up."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..common.date_parts import is_date_part, words_of
from ..common.errors import InputError
from ..dataset.column_roles import Roles
from ..dataset.target import MAX_INFERRED_CLASSES
from ..reader.table import Batch, Table, frame_of
from .profiling import value_hashes

# The first rows, in which repeats are looked for. Even a shuffled table of millions has some among them.
_HEAD_ROWS, _HEAD_CELLS = 20_000, 1_000_000
_MOST_CANDIDATES, _PAIRS, _FITTED_ROWS = 50, 300, 5000
_FEWEST = 20
_CLEARLY_WORSE = 1.1
# New ones of these keep coming, and the same ones of those come again.
_PEOPLE = {"patient", "subject", "participant", "person", "customer", "client", "user", "member", "student"}
_PEOPLE |= {
    "employee",
    "account",
    "household",
    "applicant",
    "speaker",
    "device",
    "session",
    "donor",
    "animal",
}
_PLACES = {"town", "city", "village", "county", "district", "region", "state", "country", "zip", "zipcode"}
_PLACES |= {"postcode", "postal", "neighbourhood", "neighborhood", "suburb", "municipality", "location"}
_PLACES |= {"store", "shop", "branch", "station", "airport", "brand", "category", "type", "segment"}


def detect_entity(table: Table, roles: Roles) -> str | None:
    """Raises InputError if nothing shows whether the model will meet new ones."""
    features = [name for name in table.columns if name != roles.target and name not in roles.drop]
    for name, by_label in _candidates(table, roles, features):
        rows = _whole_entities(table, name, roles.target)
        # A code may honestly decide the label. It is an entity only if its rows' other cells give it away.
        inputs = [each for each in features if each != roles.key and not (by_label and each == name)]
        if not inputs or not _is_worse_on_unseen(table, rows, name, inputs, roles.target):
            continue
        earlier, last = np.split(rows[name].to_numpy(), [len(rows) * 9 // 10])
        if _is_named(name, _PEOPLE) or (~pd.Series(last).isin(earlier)).mean() >= 0.2:
            return name
        raise InputError(
            f"Rows with the same {name!r} are much alike, and a model does clearly worse on a {name!r} that "
            "it has not seen. The data does not show whether it will meet new ones.",
            f"If it will, set split.key to {name!r}. If the same ones come again, set the column to category "
            "in data.types.",
        )
    return None


def _candidates(table: Table, roles: Roles, features: list[str]) -> Iterator[tuple[str, bool]]:
    """Up to three columns whose repeats agree on other columns, or (True) only on their label."""
    eligible = [
        name
        for name, column in table.columns.items()
        if column.type in ("text", "number") and column.declared in (None, "text")
        if name not in (roles.target, roles.weight) and not _is_named(name, _PLACES)
        if not is_date_part(name)
    ]
    head, names = [], list(table.columns)
    for batch in table.batches() if eligible else ():
        head.append(np.column_stack([_hashes(table, batch, name) for name in names]))
        if sum(map(len, head)) >= (most := min(_HEAD_ROWS, _HEAD_CELLS // len(names))):
            break
    if not head:
        return
    codes = pd.DataFrame(np.concatenate(head)[:most], columns=names)
    sizes = codes.nunique()
    if roles.key and sizes[roles.key] < 0.9 * len(codes):
        return
    others = [name for name in features if name != roles.key]
    by_chance = pd.Series({name: codes[name].value_counts(normalize=True).iloc[0] for name in names})
    eligible = [n for n in eligible if _FEWEST <= sizes[n] <= len(codes) - _FEWEST and by_chance[n] < 0.2]
    found = []
    for name in sorted(eligible, key=lambda n: (not _is_named(n, _PEOPLE), table.columns[n].type != "text"))[
        :_MOST_CANDIDATES
    ]:
        order = np.argsort(values := codes[name].to_numpy(), kind="stable")
        pairs = np.flatnonzero(values[order[1:]] == values[order[:-1]])
        pairs = np.random.RandomState(0).permutation(pairs)[:_PAIRS]
        one, other = (codes.iloc[order[pairs + step]][others].to_numpy() for step in (0, 1))
        # Copies of a row stay together anyway.
        if len(agree := (one == other)[(one != other).any(axis=1)]) < _FEWEST:
            continue
        steady = [
            n for n, share in zip(others, agree.mean(axis=0), strict=True) if share >= 0.98 and n != name
        ]
        steady = [n for n in steady if by_chance[n] < 0.9]
        # A band or a region that follows from the value says little of it, and a town's own number no more.
        is_telling = bool(steady) and len(codes[steady].drop_duplicates()) >= _FEWEST
        kinds = (n for n in steady if _is_named(n, _PLACES) or table.columns[n].declared == "category")
        is_a_place = any(sizes[n] >= 0.9 * sizes[name] for n in kinds)
        labels = codes[roles.target].to_numpy()[order]
        by_label = (labels[pairs] == labels[pairs + 1]).mean() >= 0.98 and by_chance[roles.target] < 0.9
        if _is_named(name, _PEOPLE) or (is_telling and not is_a_place):
            found.append((name, False))
        elif by_label and not is_a_place and table.columns[name].type == "text":
            found.append((name, True))
    yield from found[:3]


def _is_named(name: str, words: set[str]) -> bool:
    said = [
        word for word in words_of(name) if word not in ("id", "no", "nr", "number", "code", "name", "ref")
    ]
    return bool(said) and said[-1] in words


def _hashes(table: Table, batch: Batch, name: str) -> Any:
    return value_hashes(batch.cells[name], table.columns[name].type)[batch.cells[name].codes]


def _whole_entities(table: Table, name: str, target: str) -> pd.DataFrame:
    """All the rows of some of the entities, in the file's order."""
    share = max(_FITTED_ROWS, min(_HEAD_ROWS, table.rows // 50)) / table.rows
    return frame_of(
        batch.where((_hashes(table, batch, name) / 2**64 < share) & batch.cells[target].filled())
        for batch in table.batches()
    )


def _is_worse_on_unseen(
    table: Table, rows: pd.DataFrame, name: str, features: list[str], target: str
) -> bool:
    """Compares a small forest's errors when whole entities are held out, and when single rows are."""
    # Imported here because scikit-learn is slow to load, and most tables have no candidate.
    from sklearn.ensemble import ExtraTreesRegressor

    def ranks(column: str) -> Any:
        cells = rows[column]
        values = pd.to_numeric(cells, errors="coerce") if table.columns[column].type == "number" else cells
        return values.rank(method="dense").fillna(0).to_numpy(dtype=float)

    entities = pd.factorize(rows[name])[0]
    if not len(rows) or entities.max() + 1 < _FEWEST:
        return False
    inputs, truth = np.column_stack([ranks(each) for each in features]), ranks(target)
    if table.columns[target].type != "number":
        truth = np.column_stack(
            [truth == each for each in pd.Series(truth).value_counts().index[:MAX_INFERRED_CLASSES]]
        )

    def error(half: Any) -> float:
        forest = ExtraTreesRegressor(
            30, min_samples_leaf=2, max_features=min(30, len(features)), random_state=0
        )
        answers = [
            (forest.fit(inputs[~held], truth[~held]).predict(inputs[held]), held) for held in (half, ~half)
        ]
        return float(sum(((said.ravel() - truth[held].ravel()) ** 2).sum() for said, held in answers))

    random = np.random.RandomState(0)
    unseen = error(random.permutation(entities.max() + 1)[entities] % 2 == 0)
    return unseen > _CLEARLY_WORSE * error(random.permutation(len(rows)) % 2 == 0)
