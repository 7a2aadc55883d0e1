"""The Prefect flows."""

from retrainer.flows.decisions import decide
from retrainer.flows.monitoring import monitor
from retrainer.flows.retraining import retrain
from retrainer.flows.scoring import score_batch

__all__ = ["decide", "monitor", "retrain", "score_batch"]
