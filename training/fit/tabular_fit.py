"""Turns a table's rows into the numbers that an iterative framework learns from."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from ...portable import portable
from .encoders import encoded_signs, positions, with_target_encodings
from .learner import Examples, Matrix, TabularLearner
from .process_group import ProcessGroup
from .target_scale import weighted_median
from .training import Training


class TabularFit:
    """A learner with the steps around it, for some of the rows."""

    def __init__(
        self,
        learner: Callable[[Examples, dict[str, Any], ProcessGroup], TabularLearner],
        encoder: Callable[[list[int], list[int]], Any],
        scaler: Any,
        training: Training,
        chosen: Matrix,
    ) -> None:
        """`encoder` is made from the positions of the numbers and of the categories.

        `scaler` is for the numbers that are learned from the target, if they need one.
        """
        rows, answers = training.rows, portable("output_layer")
        self._raw = rows.raw_rows(chosen).fit(rows.frame)
        cells = rows.cells(chosen)
        numbers, categories = positions(kinds := self._raw.output_kinds())
        self._encoder = with_target_encodings(encoder(numbers, categories), kinds, rows.task, scaler)
        if rows.task == "classification":
            labels, targets = rows.targets
            self.classes, self.last_step = len(labels), partial(answers.Classifier, labels=labels)
        else:
            known, weights = rows.labels[chosen], rows.weights_of(chosen)
            power = 1 if training.median else 2
            centre = (
                weighted_median(known, weights) if training.median else np.average(known, weights=weights)
            )
            scale = np.average(np.abs(known - centre) ** power, weights=weights) ** (1 / power) or 1.0
            targets = ((rows.labels - centre) / scale).astype(np.float32)
            self.classes, self.last_step = 0, partial(answers.Regressor, centre=centre, scale=scale)
        half_life = training.settings["half_life"]
        trained = rows.encoded(self._encoder, chosen, targets[chosen], half_life).astype(
            np.float32, copy=False
        )
        held = self._encoder.transform(cells[~chosen]).astype(np.float32) if not chosen.all() else trained[:0]
        self.truth, self.weights = targets[~chosen], rows.weights_of(~chosen)
        examples = Examples(
            trained,
            len(categories),
            targets[chosen],
            self.classes,
            held,
            rows.fitting_weights(chosen, half_life),
            training.median,
            encoded_signs(self._encoder, rows.signs(chosen, training.constraints)),
        )
        self.learner = learner(examples, training.settings, training.team)

    def model(self) -> Any:
        return Pipeline(
            [("rows", self._raw), ("encode", self._encoder), ("model", self.last_step(self.learner.kept()))]
        )
