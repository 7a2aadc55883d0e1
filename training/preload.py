"""Does, in the process that forks a sweep's trials, the work that each of them would repeat.

Nothing here may fit a model or start a thread: a fork hangs if its parent has run OpenMP code.
"""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module

from .catalog.hyperparameters import SKLEARN, settings_from
from .catalog.trainers import TRAINERS
from .fit.cli_args import parse_arguments
from .fit.training_rows import keep_rows

# Beyond this, reading could hold up the supervisor, or use up its memory.
_MOST_BYTES = 20 << 20


def preload(trainer: str, argv: Sequence[str]) -> None:
    """`argv` is one trial's arguments. What an earlier trial needed is not done again."""
    options, inputs = parse_arguments(None, argv)
    import_module(".fit.main", __package__)
    import_module(".fit.loop" if TRAINERS[trainer].iterative else f".frameworks.{trainer}", __package__)
    # A feature function may start a thread.
    if options.feature_function or options.schema is None or options.data.stat().st_size > _MOST_BYTES:
        return
    rows = keep_rows(options)
    folds = rows.folds(settings_from(SKLEARN, inputs)["folds"])
    for held in folds:
        rows.cells(~held)
    if trainer == "sklearn":
        from .frameworks.sklearn_cv import keep_encodings

        keep_encodings(rows, folds, inputs)
