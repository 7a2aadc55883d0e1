"""Trains a pretrained model on pictures or text with PyTorch, and saves it as an MLflow model.

Any other --name value is an input, such as --epochs 10. Under torchrun it trains with DDP.
"""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__" and not __package__:
    # Run as a plain file: start again as a module, so that the relative imports work.
    above = Path(__file__).resolve().parents[1]
    package = above.name if (above / "common").is_dir() else "retrainer.programs"
    sys.path[0] = str(above.parent if package == above.name else above)
    runpy.run_module(f"{package}.training.train_pretrained", run_name="__main__")

from ..common.job import run
from .fit.main import train


def main() -> None:
    train("pretrained", __doc__)


if __name__ == "__main__":
    run(main)
