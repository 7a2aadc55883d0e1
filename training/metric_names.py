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


def default_metric(task: str | None, classes: int) -> str:
    if task == "regression":
        return "rmse"
    return "roc_auc" if classes == 2 else "log_loss"
