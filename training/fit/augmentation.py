"""Varies a training picture, in the same way for the same seed."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance

from ...portable.cells.images import picture_in

# The least share of a picture that a crop keeps, and the most that light and colour change.
_LEAST_AREA, _JITTER = 0.4, 0.2


def augmented(cell: str, seed: Sequence[int], *, side: int, crops: bool, flips: bool) -> Any:
    """A quantity may be a count, a size or a brightness, so without `crops` it is only flipped."""
    random, picture = np.random.default_rng(seed), picture_in(cell, side)
    shares = np.ones(2)
    if crops:
        shape = np.exp(random.uniform(-0.15, 0.15) * np.array([1, -1]))
        shares = np.minimum(np.sqrt(random.uniform(_LEAST_AREA, 1)) * shape, 1)
    corner = random.uniform(0, 1 - shares)
    box = np.concatenate([corner, np.minimum(corner + shares, 1)]) * np.tile(picture.size, 2)
    picture = picture.resize((side, side), box=tuple(box))
    if flips and random.random() < 0.5:
        picture = picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    for kind in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color) if crops else ():
        picture = kind(picture).enhance(random.uniform(1 - _JITTER, 1 + _JITTER))
    return np.asarray(picture)
