"""What a picture shows of how it was taken, whatever it is of."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..portable.cells.images import as_seen, content_of, opened

_SIDE = 96
_MAKE, _MODEL = 271, 272
# Of a picture's 255 levels.
_LEAST_SPREAD = 1.5


def is_blank(picture: Any) -> bool:
    return bool(np.asarray(picture.convert("L").resize((_SIDE, _SIDE), 0)).std() < _LEAST_SPREAD)


def measures_of(cell: str) -> dict[str, Any]:
    with opened(content_of(cell)) as image:
        tags, size = image.getexif(), "x".join(map(str, sorted(image.size, reverse=True)))
        camera = " ".join(str(tags.get(each, "")).strip("\0 ") for each in (_MAKE, _MODEL)).strip()
        picture = as_seen(image, _SIDE)
    values = np.asarray(picture.resize((_SIDE, _SIDE)), dtype=np.float32)
    grey = values.mean(axis=2)
    edges = np.diff(grey, 2, axis=0).std() + np.diff(grey, 2, axis=1).std()
    return {
        "blank": is_blank(picture),
        "camera": camera[:60] or "none named",
        "size": size,
        "brightness": grey.mean(),
        "contrast": grey.std(),
        "sharpness": edges / (1 + grey.std()),
        "saturation": np.ptp(values, axis=2).mean(),
        "warmth": (values[..., 0] - values[..., 2]).mean(),
    }
