"""Adds Chronos-2 to the blend that `train_forecast` fits, and saves it as an MLflow model."""

from ..common.job import run
from .forecast.main import train


def main() -> None:
    train("chronos", __doc__)


if __name__ == "__main__":
    run(main)
