"""Runs a bundled trainer in the test's own process."""

import itertools
import sys
from importlib import import_module
from importlib.util import find_spec

import mlflow.pyfunc
import pytest

from retrainer.backends.local.compute import this_machine
from retrainer.core.spec.sections.compute import ComputeSection
from tests.project import need

MODULES = {"sklearn": "sklearn", "pytorch": "torch", "xgboost": "xgboost", "tensorflow": "tensorflow"}
ITERATIVE = list(MODULES)[1:]
# On one worker, so that only one pays for importing the frameworks.
together = pytest.mark.xdist_group("frameworks")
HAS_GPU = this_machine(ComputeSection()).has_gpu
without_gpu = pytest.mark.skipif(HAS_GPU, reason="this machine has a GPU")


def need_framework(trainer):
    need(find_spec(MODULES[trainer]), f"the extra [{trainer}], which `make test` installs")


def trainer_in(folder, monkeypatch):
    """Returns a function that trains on a frame and loads the saved model."""
    numbers = itertools.count()

    def train(trainer, frame, target, *words):
        need_framework(trainer)
        frame.to_csv(folder / "rows.csv", index=False)
        output = folder / f"model-{next(numbers)}"
        flags = [f"--data={folder / 'rows.csv'}", f"--output={output}", "--target", target, "--device=cpu"]
        monkeypatch.setattr(sys, "argv", ["train", *flags, *words])
        import_module(f"retrainer.programs.training.train_{trainer}").main()
        return mlflow.pyfunc.load_model(str(output))

    return train


def learned(model):
    """What an iterative trainer's model holds, as lists that compare exactly."""
    core = model.get_raw_model()[-1].core
    return [each.tolist() for each in core.weights] if hasattr(core, "weights") else core.booster.get_dump()
