"""Finds the new pictures that were taken otherwise than the champion's: blank ones, or by another camera."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..common.errors import listed
from .anomalies import Anomaly
from .image_measures import measures_of
from .sampling import Samples

_OLD_PICTURES = 500
# A measure is unusual among this share of the old pictures, at each end.
_TAIL = 0.02
_WORDS = {
    "brightness": ("darker", "brighter"),
    "contrast": ("flatter", "harsher"),
    "sharpness": ("blurrier", "sharper or noisier"),
    "saturation": ("greyer", "more colourful"),
    "warmth": ("bluer", "redder"),
}


def image_anomalies(samples: Samples, name: str) -> Iterator[Anomaly]:
    """Each kind is in words, to follow the column's name."""
    some = samples.old[name].sample(min(_OLD_PICTURES, len(samples.old)), random_state=0)
    old, new = (pd.DataFrame([*map(measures_of, cells)]) for cells in (some, samples.new[name]))
    blank = new["blank"].to_numpy()
    yield Anomaly(name, "is a blank frame", float(old["blank"].mean()), blank)
    # A column is named once, so rows that have a plain cause are not counted again for its effects.
    named = blank
    for measure, words in (("camera", "is from another camera"), ("size", "has another size")):
        unseen = ~new[measure].isin(old[measure]).to_numpy() & ~named
        # As many new pictures are bound to have a value of their own as old ones did.
        usual = float((~old[measure].duplicated(keep=False)).mean())
        commonest = new[measure][unseen].value_counts().index
        yield Anomaly(name, f"{words} ({listed(commonest, 2)})", usual, unseen)
        named = named | unseen if usual < _TAIL else named
    for measure, (less, more) in _WORDS.items():
        low, high = np.quantile(old[measure], [_TAIL, 1 - _TAIL])
        # With few pictures, the ends of their range say little.
        margin = (high - low) / np.sqrt(len(old)) + 0.01 * max(abs(low), abs(high))
        for words, rows in ((less, new[measure] < low - margin), (more, new[measure] > high + margin)):
            yield Anomaly(name, f"is {words}, as from a changed camera,", _TAIL, rows.to_numpy() & ~named)
