"""What is imported before a fork. None of it may start a thread, run OpenMP code or touch a GPU."""

import gc
import io
from collections.abc import Collection
from contextlib import suppress
from importlib import import_module

from retrainer.backends.local.forkserver import torch_private

_COMMON = (
    *("retrainer.backends.local.supervision.supervisor", "mlflow.sklearn", "mlflow.pyfunc"),
    *("sqlalchemy.orm", "alembic"),
    *("sklearn.compose", "sklearn.ensemble", "sklearn.impute", "sklearn.linear_model"),
)
# By the word in a script, or the bundled trainer, that calls for them. TensorFlow is not safe to fork.
_ON_DEMAND = {
    "autolog": ("matplotlib.pyplot", "matplotlib.backends.backend_agg", "mlflow.xgboost", "mlflow.lightgbm"),
    "mlflow": ("git",),
    "log_model": ("skops.io",),
    "save_model": ("skops.io",),
    "matplotlib": ("matplotlib.pyplot",),
    "lightgbm": ("lightgbm",),
    "xgboost": ("xgboost",),
    "torch": (torch_private.OPTIMIZER_MODULE,),
    "pytorch": (torch_private.OPTIMIZER_MODULE,),
}
# A script that imports none of these gains nothing from a fork.
WORTHWHILE = frozenset({"mlflow", "sklearn", "pandas", "scipy", "lightgbm", "xgboost", "torch"})


def load_common() -> None:
    for module in _COMMON:
        import_module(module)
    # A collection in a fork would otherwise visit, and so copy, every page.
    gc.freeze()


def load_for(words: Collection[str]) -> None:
    for module in (module for word in _ON_DEMAND if word in words for module in _ON_DEMAND[word]):
        # A trial that needs one and cannot have it says why itself.
        with suppress(Exception):
            import_module(module)
    with suppress(Exception):
        # scikit-learn imports what it reads a table with when it meets the first.
        table = import_module("pandas").DataFrame({"a": [0.0]})
        import_module("sklearn.utils").check_X_y(table, table["a"])
    if "autolog" in words:
        with suppress(Exception):
            # Autologging imports every estimator, to patch it.
            import_module("sklearn.utils").all_estimators()
            _draw()
    gc.freeze()


def _draw() -> None:
    """A first picture looks up fonts and image formats. pyplot knows nothing of this one."""
    figure = import_module("matplotlib.figure").Figure(figsize=(1, 1))
    figure.add_subplot().set_title("a")
    figure.savefig(io.BytesIO(), format="png")
