"""The bundled trainers, and which inputs each takes. Importing this loads no framework."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal

from ..common.errors import InputError, suggest
from .hyperparameters import ALSO_SKLEARN, NETWORK, PYTORCH, XGBOOST, Input

TrainerName = Literal["sklearn", "pytorch", "xgboost", "tensorflow"]


@dataclass(frozen=True)
class Trainer:
    name: TrainerName
    title: str
    # Empty for scikit-learn, whose models say what they take.
    inputs: Mapping[str, Input] = field(default_factory=dict)
    # The names that its framework is published under: the usual build, then any that is only for CPUs.
    packages: tuple[str, ...] = ()

    @property
    def iterative(self) -> bool:
        """Such a trainer can use a GPU, reports as it goes, and keeps checkpoints."""
        return bool(self.inputs)


TRAINERS = {
    each.name: each
    for each in (
        Trainer("sklearn", "scikit-learn"),
        Trainer("pytorch", "PyTorch", PYTORCH, ("torch",)),
        Trainer("xgboost", "XGBoost", XGBOOST, ("xgboost", "xgboost-cpu")),
        Trainer("tensorflow", "TensorFlow", NETWORK, ("tensorflow", "tensorflow-cpu")),
    )
}
_ITERATIVE_INPUTS = {name for each in TRAINERS.values() for name in each.inputs}


def not_taken(trainer: Trainer, names: Collection[str]) -> list[str]:
    """The names that can only be meant for another trainer, or be mistakes."""
    if trainer.iterative:
        return [name for name in names if name not in trainer.inputs]
    return [name for name in names if name in _ITERATIVE_INPUTS - ALSO_SKLEARN]


def check_names(trainer: Trainer, names: Collection[str]) -> None:
    """Refuses an input that no trainer takes. Another trainer's may stay, so that a spec can switch."""
    if doubtful := [name for name in names if name not in _ITERATIVE_INPUTS]:
        from ..fit.sklearn_estimators import input_names

        known = input_names()
        for name in doubtful:
            if name not in known:
                remedy = suggest(name, trainer.inputs or sorted(known - {"model"}), "inputs")
                raise InputError(f"The {trainer.title} trainer does not take the input {name!r}.", remedy)
