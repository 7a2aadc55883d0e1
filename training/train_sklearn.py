"""Trains a scikit-learn model on a table and saves it as an MLflow model.

With no input it fits a blend that suits the table. --model names one model, such as linear, random_forest
or gradient_boosting. Any other --name value is a parameter of that model, under scikit-learn's own name.
"""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__" and not __package__:
    # Run as a plain file: start again as a module, so that the relative imports work.
    above = Path(__file__).resolve().parents[1]
    package = above.name if (above / "common").is_dir() else "retrainer.programs"
    sys.path[0] = str(above.parent if package == above.name else above)
    runpy.run_module(f"{package}.training.train_sklearn", run_name="__main__")

from ..common.job import run
from .fit.main import train


def main() -> None:
    train("sklearn", __doc__)


if __name__ == "__main__":
    run(main)
