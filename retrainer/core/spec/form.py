"""What the run form in Prefect's UI may change. Whoever fills it in may not choose what is executed."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from retrainer.core.errors import UsageError
from retrainer.core.spec.loading import load_spec
from retrainer.core.spec.schema import Spec
from retrainer.training.common.errors import listed

OPEN_KEYS = ("train.inputs", "train.limits", "sweep", "data", "split", "promote", "tags")
# A remedy is written for the command line, and may be pasted as it is.
_FLAG = re.compile(r"(?:^|\s)--set[ =]\s*")


def spec_from_form(
    file: Path, workspace: str | None, data_path: str, skip_sweep: bool, overrides: Sequence[str]
) -> Spec:
    # The form leaves a blank line for an item that was added and never filled.
    given = (each for change in overrides for each in _FLAG.split(change or ""))
    changes = [change for change in given if change.strip()]
    for change in changes:
        key = change.partition("=")[0].strip()
        if not any(f"{key}.".startswith(f"{allowed}.") for allowed in OPEN_KEYS):
            raise UsageError(
                f"The form cannot change {key!r}.",
                f"Write key=value, for a key under {listed(OPEN_KEYS)}. Change any other in the spec.",
            )
    if path := data_path.strip():
        changes += [f"data.path={json.dumps(path, ensure_ascii=False)}", "data.sql=null"]
    try:
        spec = load_spec(file, changes, workspace, trusted=False)
    except UsageError as error:
        cause = error.cause.replace("On the command line", "In the form").replace("--set ", "the override ")
        raise UsageError(cause, error.remedy.replace("--set ", "")) from None
    if spec.promote.function and spec.promote.function != load_spec(file, (), workspace).promote.function:
        raise UsageError("The form cannot choose a function to run.", "Change promote.metric in the spec.")
    for key in ("sql", "features"):
        if (asked := getattr(spec.data, key)) and asked != getattr(load_spec(file, (), workspace).data, key):
            raise UsageError(
                "The form cannot choose a query or a function to run.", f"Change data.{key} in the spec."
            )
    if not spec.promote.approval and changes and load_spec(file, (), workspace).promote.approval:
        raise UsageError("The form cannot switch approval off.", "Change promote.approval in the spec.")
    return _without_sweep(spec) if skip_sweep else spec


def _without_sweep(spec: Spec) -> Spec:
    promote = spec.promote
    if spec.sweep and spec.data.target is None:
        # Data with no target is judged by the sweep's metric.
        objective = spec.sweep.objective
        promote = promote.model_copy(
            update={"metric": objective.primary_metric, "goal": promote.goal or objective.goal}
        )
    return spec.model_copy(update={"sweep": None, "promote": promote})
