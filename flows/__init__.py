"""The Prefect flows."""

from retrainer.flows.retraining import retrain

__all__ = ["retrain"]
