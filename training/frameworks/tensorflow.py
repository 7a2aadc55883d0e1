"""Trains the network with Keras on TensorFlow."""

from __future__ import annotations

import os

# Read at import. Without the last, TensorFlow takes all of a GPU's memory, whatever it needs.
os.environ["KERAS_BACKEND"] = "tensorflow"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..fit.checkpoints import Arrays
from ..fit.learner import Examples, Matrix
from ..fit.loop import fit_iteratively
from ..fit.process_group import ProcessGroup, on_gpu
from ..fit.training import Fitted, Training
from . import networks


@contextmanager
def join_process_group(device: str) -> Iterator[ProcessGroup]:
    threads = os.environ.get("OMP_NUM_THREADS", "")
    # TensorFlow does not read that variable, and refuses these once it has started.
    with suppress(RuntimeError, ValueError):
        tf.config.threading.set_intra_op_parallelism_threads(int(threads))
        tf.config.threading.set_inter_op_parallelism_threads(1)
    gpu = device != "cpu" and on_gpu(device, _obstacle())
    with tf.device("/GPU:0" if gpu else "/CPU:0"):
        yield ProcessGroup(0 if gpu else None)


def fit(training: Training) -> Fitted:
    return fit_iteratively(training, networks.method(Learner, training.settings))


def _obstacle() -> str | None:
    if not tf.test.is_built_with_cuda():
        return f"TensorFlow {tf.__version__} is a build without CUDA"
    found = tf.config.list_physical_devices("GPU")
    return None if found else "TensorFlow finds none, or lacks the libraries of tensorflow[and-cuda]"


def _model(network: Any, numbers: int, settings: dict[str, Any]) -> Any:
    """The layers of `portable.network.Network`, with its weights."""
    table, *layers = network.weights
    codes, values = keras.Input((len(network.offsets),), dtype="int64"), keras.Input((numbers,))
    inputs = [codes, values]
    if len(table):
        embedded = keras.layers.Flatten()(keras.layers.Embedding(*table.shape)(codes))
        values = keras.layers.Concatenate()([embedded, values])
    for index, bias in enumerate(layers[1::2]):
        if index:
            seed = (settings["random_state"] + index) % 2**31
            values = keras.layers.Dropout(settings["dropout"], seed=seed)(keras.layers.ReLU()(values))
        values = keras.layers.Dense(len(bias))(values)
    model = keras.Model(inputs, values) if len(table) else keras.Model(inputs[1], values)
    model.set_weights(network.weights if len(table) else layers)
    return model


class Learner:
    """Runs each epoch as one graph over rows on the device. Calling `Model.fit` takes longer than many do."""

    def __init__(self, examples: Examples, settings: dict[str, Any], team: ProcessGroup) -> None:
        self._seed, self._classes = settings["random_state"], examples.classes
        self._error = tf.abs if examples.median else tf.square
        self._batch = networks.batch_size(examples, settings)
        self._kept = networks.untrained(examples, settings)
        self._rows = [tf.identity(each) for each in networks.training_rows(self._kept, examples)]
        self._validation = self._kept.split(examples.validation)
        self._model = _model(self._kept, self._rows[1].shape[1], settings)
        self._optimiser = keras.optimizers.AdamW(weight_decay=settings["weight_decay"], epsilon=1e-8)
        self._optimiser.build(self._model.trainable_variables)
        self._epoch, self._answer = (
            tf.function(each, autograph=False) for each in (self._epoch_graph, self._forward)
        )

    def train(self, step: int, rate: float) -> float:
        order = networks.epoch_order(len(self._rows[0]), self._seed, step)
        self._optimiser.learning_rate.assign(rate)
        return float(self._epoch(order, *self._rows)) / len(order)

    def outputs(self) -> Matrix:
        (codes, numbers), size = self._validation, networks.ROWS_AT_ONCE
        starts = range(0, len(codes), size)
        return np.concatenate([self._answer(codes[at : at + size], numbers[at : at + size]) for at in starts])

    def keep(self) -> None:
        weights = self._model.get_weights()
        # With no categories, the model has no table.
        self._kept.weights[-len(weights) :] = weights

    def kept(self) -> Any:
        return self._kept

    def state(self) -> Arrays:
        state = {f"variables.{index}": each.numpy() for index, each in enumerate(self._variables())}
        return state | {f"kept.{index}": each for index, each in enumerate(self._kept.weights)}

    def restore(self, state: Arrays) -> None:
        self._kept.weights = [state[f"kept.{index}"] for index in range(len(self._kept.weights))]
        for index, variable in enumerate(self._variables()):
            variable.assign(state[f"variables.{index}"])

    def _variables(self) -> list[Any]:
        """The model's include the random state of its dropout."""
        return [*self._model.variables, *self._optimiser.variables]

    def _forward(self, codes: Any, numbers: Any, training: bool = False) -> Any:
        return self._model([codes, numbers] if codes.shape[1] else numbers, training=training)

    def _epoch_graph(self, order: Any, *rows: Any) -> Any:
        def step(start: Any, total: Any) -> tuple[Any, Any]:
            codes, numbers, targets, *counts = (
                tf.gather(each, order[start : start + self._batch]) for each in rows
            )
            with tf.GradientTape() as tape:
                outputs = self._forward(codes, numbers, training=True)
                losses = (
                    tf.nn.sparse_softmax_cross_entropy_with_logits(targets, outputs)
                    if self._classes
                    else self._error(outputs[:, 0] - targets)
                )
                losses = losses * counts[0] if counts else losses
                mean = tf.reduce_mean(losses)
            weights = self._model.trainable_variables
            self._optimiser.apply(
                [tf.convert_to_tensor(each) for each in tape.gradient(mean, weights)], weights
            )
            return start + self._batch, total + tf.reduce_sum(losses)

        return tf.while_loop(lambda start, _: start < order.shape[0], step, (0, 0.0), parallel_iterations=1)[
            1
        ]
