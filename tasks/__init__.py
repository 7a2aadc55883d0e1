"""The lifecycle's steps as Prefect tasks. Each can be used in a flow of your own.

A task retries three times, and only for a TransientError. Every expected error is a RetrainerError.
"""

from retrainer.tasks.blocks import AzureWorkspace
from retrainer.tasks.compute import ensure_compute
from retrainer.tasks.connection import connect
from retrainer.tasks.data import register_data
from retrainer.tasks.endpoints import deploy, score_rows
from retrainer.tasks.environment import build_environment
from retrainer.tasks.evaluation import gate
from retrainer.tasks.model import register_model
from retrainer.tasks.monitoring import judge_health, measure_predictions
from retrainer.tasks.runtime.run_guard import guard_run
from retrainer.tasks.sweep import run_sweep
from retrainer.tasks.training import submit_training

__all__ = [
    "AzureWorkspace",
    "build_environment",
    "connect",
    "deploy",
    "ensure_compute",
    "gate",
    "guard_run",
    "judge_health",
    "measure_predictions",
    "register_data",
    "register_model",
    "run_sweep",
    "score_rows",
    "submit_training",
]
