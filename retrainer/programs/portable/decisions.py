"""Chooses a class from each row of probabilities, where the likeliest is not the best one to give."""

from __future__ import annotations

from typing import Any

import numpy as np


def decided_by(probabilities: Any, positive: int, threshold: float) -> Any:
    """The positive class from that probability on, and otherwise the likeliest of the others."""
    others = np.where(np.arange(probabilities.shape[1]) == positive, -1, probabilities)
    return np.where(probabilities[:, positive] >= threshold, positive, others.argmax(axis=1))


def balanced_by(probabilities: Any, shares: Any, balance: float) -> Any:
    """With a balance of 1, the class that would be likeliest if all were equally common."""
    return (probabilities / np.maximum(shares, 1e-12) ** balance).argmax(axis=1)
