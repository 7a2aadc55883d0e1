"""Keeps an autologging script's metrics in its job's run.

MLflow forgets MLFLOW_RUN_ID once it has used it, and autologging ends the run after a fit, so a later
metric would start another run, which no sweep sees. Locally the tracking server folds the two into one.
Azure's is not ours to change, so there the job's Python is kept from forgetting the variable.
"""

from pathlib import Path
from typing import Any

from retrainer.core.base import cpython_private
from retrainer.core.code.snapshot import python_text

ONE_RUN = (
    "The code autologs and never calls mlflow.start_run(), so the command gets a preamble that keeps "
    "its metrics in the job's run."
)
OTHER_EXPERIMENT = (
    "The code autologs and calls mlflow.set_experiment. On Azure, unless that names the job's own "
    "experiment, its metrics go to another run. Remove the call."
)
_VARIABLE = "RETRAINER_STARTUP"
# At the end it runs any sitecustomize that it hides.
_STARTUP = f"""\
import os, sys
{cpython_private.KEEP_RUN_ID_SOURCE}\
sys.path.remove(os.path.dirname(__file__))
this = sys.modules.pop(__name__)
try:
    import sitecustomize
except ImportError:
    sys.modules[__name__] = this
"""
_PREAMBLE = (
    f'RETRAINER_SITE="$(mktemp -d)" && printf %b "${_VARIABLE}" > "$RETRAINER_SITE/sitecustomize.py" '
    '&& export PYTHONPATH="$RETRAINER_SITE${PYTHONPATH:+:$PYTHONPATH}"; '
)


def run_notices(code: Path | None) -> list[str]:
    text = python_text(code)
    if not ("autolog(" in text and "log_metric" in text and "start_run" not in text):
        return []
    # MLflow raises rather than resume a run of another experiment, which would fail the job after its fit.
    return [OTHER_EXPERIMENT if "set_experiment(" in text else ONE_RUN]


def keep_to_one_run(document: dict[str, Any], code: Path | None) -> None:
    """Changes a command's or a sweep's document, if its code needs that."""
    fields = document.get("trial", document)
    if "command" in fields and ONE_RUN in run_notices(code):
        startup = {_VARIABLE: _STARTUP.replace("\n", "\\n")}
        fields["environment_variables"] = (fields.get("environment_variables") or {}) | startup
        fields["command"] = _PREAMBLE + fields["command"]
