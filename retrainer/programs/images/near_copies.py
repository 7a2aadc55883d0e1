"""Finds pictures that are one picture: resized, saved again, brightened, mirrored or slightly cropped.

No fixed distance can tell. Parts on a conveyor are more alike than two copies of a photograph are. So a copy
must also be far closer than the picture's other neighbours.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

# A thumbnail has this many pixels each way.
SIDE = 16
# In one minus the correlation of two thumbnails.
_FARTHEST = 0.15
# A copy is within this share of the distance to that neighbour.
_SHARE, _NEIGHBOUR = 0.25, 64
# A picture is compared with about this many on each side of it, so that the time grows with their number.
_REACH, _AT_ONCE = 8000, 500


def components(thumbnails: Any, new: Any) -> Any:
    """For each picture, a number that its near copies share. Two that are not `new` are not compared."""
    count = len(thumbnails)
    order = np.argsort(
        np.concatenate([_top_heaviness(each) for each in _in_pieces(thumbnails)]), kind="stable"
    )
    pairs = [np.zeros((2, 0), int)]
    for start in range(0, count, _REACH):
        around = order[max(0, start - _REACH) : start + 2 * _REACH]
        asked = (block := order[start : start + _REACH])[new[block]]
        if not len(asked) or count < 3:
            continue
        others, far = _unit(thumbnails[around]), min(_NEIGHBOUR, count // 2)
        for own in _in_pieces(asked):
            distances = 1 - reduce(np.maximum, (_unit(each) @ others.T for each in _views(thumbnails[own])))
            limits = np.minimum(_FARTHEST, _SHARE * np.partition(distances, far, axis=1)[:, far])
            # Below this, a difference is rounding.
            ones, copies = np.nonzero((distances < limits[:, None]) & (limits[:, None] > 1e-6))
            pairs.append(np.stack([own[ones], around[copies]]))
    links = np.concatenate(pairs, axis=1)
    return connected_components(coo_array((np.ones(links.shape[1]), links), (count, count)), directed=False)[
        1
    ]


def _views(thumbnails: Any) -> Iterator[Any]:
    """As they are, mirrored, and with a tenth less and more around their middle."""
    yield thumbnails
    yield thumbnails[:, :, ::-1]
    places = np.arange(SIDE) - (SIDE - 1) / 2
    for scale in (0.9, 1 / 0.9):
        shares = np.maximum(0, 1 - abs((places * scale).clip(places[0], places[-1])[:, None] - places))
        yield np.einsum("ay,bx,nyxc->nabc", shares, shares, thumbnails, optimize=True)


def _in_pieces(rows: Any) -> list[Any]:
    return [rows[start : start + _AT_ONCE] for start in range(0, len(rows), _AT_ONCE)]


def _unit(thumbnails: Any) -> Any:
    values = thumbnails.astype(np.float32)
    values -= values.mean(axis=(1, 2), keepdims=True)
    values = values.reshape(len(values), -1)
    values /= np.maximum(np.linalg.norm(values, axis=1, keepdims=True), 1e-6)
    return values


def _top_heaviness(thumbnails: Any) -> Any:
    """Near copies agree on it, mirrored ones too."""
    return _unit(thumbnails).reshape(len(thumbnails), SIDE, -1).sum(axis=2) @ np.linspace(-1, 1, SIDE)
