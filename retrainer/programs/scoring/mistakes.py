"""The held-out pictures on which a model is most wrong, small enough for a report."""

from __future__ import annotations

import io
from base64 import b64encode

import numpy as np
import pandas as pd

from ..portable.cells.canonical import canonical_label
from ..portable.cells.images import picture_in
from .predictions import PREDICTION, PROBABILITY

MISTAKES_FILE = "mistakes.json"
_SHOWN, _SIDE = 12, 160


def worst_mistakes(
    pictures: pd.Series[str], truth: pd.Series[str], answers: pd.DataFrame, task: str
) -> list[dict[str, str]]:
    """Each has its stored `name`, a `jpeg` in Base64, the `truth` and the `prediction`."""
    if task == "regression":
        errors = abs(answers[PREDICTION].to_numpy(dtype=float) - truth.to_numpy(dtype=float))
        said = [f"{each:.4g}" for each in answers[PREDICTION]]
    else:
        said = [canonical_label(str(each)) for each in answers[PREDICTION]]
        errors = (truth.map(canonical_label).to_numpy() != np.array(said, dtype=object)).astype(float)
        if rated := [name for name in answers.columns if name.startswith(PROBABILITY)]:
            errors *= (sureness := answers[rated].max(axis=1).to_numpy())
            said = [f"{label} ({share:.0%})" for label, share in zip(said, sureness)]
    worst = [row for row in np.argsort(-errors, kind="stable")[:_SHOWN] if errors[row] > 0]
    return [
        {
            "name": pictures.iloc[row],
            "jpeg": _small(pictures.iloc[row]),
            "truth": truth.iloc[row],
            "prediction": said[row],
        }
        for row in worst
    ]


def _small(cell: str) -> str:
    picture, file = picture_in(cell, _SIDE), io.BytesIO()
    picture.thumbnail((_SIDE, _SIDE))
    # Without what the original says of where and by whom it was taken.
    picture.info.clear()
    picture.save(file, "JPEG")
    return b64encode(file.getvalue()).decode()
