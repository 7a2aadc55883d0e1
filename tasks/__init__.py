"""The lifecycle's steps as Prefect tasks. Each can be used in a flow of your own.

A task retries three times, and only for a TransientError. Every expected error is a RetrainerError.
"""

from retrainer.tasks.endpoints import deploy, score_rows
from retrainer.tasks.lifecycle import (
    build_environment,
    connect,
    ensure_compute,
    gate,
    register_data,
    register_model,
    run_sweep,
    submit_training,
)
from retrainer.tasks.monitoring import judge_health, measure_predictions
from retrainer.tasks.runtime.blocks import AzureWorkspace
from retrainer.tasks.runtime.run_guard import guard_run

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
