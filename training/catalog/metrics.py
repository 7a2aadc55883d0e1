"""The metrics that trainers log and the gate can use. Light to import, for checking a spec."""

from typing import Literal

Goal = Literal["maximize", "minimize"]

CLASSIFICATION: dict[str, Goal] = {
    "roc_auc": "maximize",
    "log_loss": "minimize",
    "accuracy": "maximize",
    "balanced_accuracy": "maximize",
    "f1": "maximize",
}
REGRESSION: dict[str, Goal] = {"rmse": "minimize", "mae": "minimize", "r2": "maximize"}
GOALS = CLASSIFICATION | REGRESSION
BY_TASK = {"classification": CLASSIFICATION, "regression": REGRESSION}
NEED_PROBABILITIES = frozenset({"roc_auc", "log_loss"})
# What a bundled trainer logs about the machine that it used.
USAGE = ("peak_memory_mb", "cpu_cores_used", "cpu_cores", "gpu_percent", "peak_gpu_memory_mb")


def default_metric(task: str | None, classes: int) -> str:
    if task == "regression":
        return "rmse"
    return "roc_auc" if classes == 2 else "log_loss"


# Set for a trial, as JSON: the sweep's metric, its goal, and the best score of the trials before.
BAR_VARIABLE = "RETRAINER_SCORE_TO_BEAT"
