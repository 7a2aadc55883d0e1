"""Fits a blend of statistical models and boosted trees to many series, and saves it as an MLflow model."""

from ..common.job import run
from .forecast.main import train


def main() -> None:
    train("forecast", __doc__)


if __name__ == "__main__":
    run(main)
