"""What the run form in Prefect's UI may change. Whoever fills it in may not choose what is executed."""

import json
import re
import stat
from collections.abc import Sequence
from pathlib import Path

from retrainer.core.errors import UsageError
from retrainer.core.spec.loading import load_spec
from retrainer.core.spec.schema import Spec
from retrainer.programs.common.errors import listed
from retrainer.programs.reader.parts import parts_present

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
    own = load_spec(file, (), workspace) if changes else spec
    if spec.promote.function and spec.promote.function != own.promote.function:
        raise UsageError("The form cannot choose a function to run.", "Change promote.metric in the spec.")
    for key in ("sql", "features"):
        if (asked := getattr(spec.data, key)) and asked != getattr(own.data, key):
            raise UsageError(
                "The form cannot choose a query or a function to run.", f"Change data.{key} in the spec."
            )
    for asked, usual in ((spec.data.path, own.data.path), (spec.split.path, own.split.path)):
        if isinstance(asked, Path) and asked != usual and _is_private(asked, spec.file):
            raise UsageError(
                f"The form cannot name {asked}, which is hidden or private.",
                "Name it in the spec, or run the command with --set.",
            )
    if not spec.promote.approval and own.promote.approval:
        raise UsageError("The form cannot switch approval off.", "Change promote.approval in the spec.")
    return _without_sweep(spec) if skip_sweep else spec


def _is_private(path: Path, spec_file: Path) -> bool:
    """An error may quote a file's first line, to people who cannot read that file themselves."""

    def is_closed(file: Path) -> bool:
        return not file.stat().st_mode & (stat.S_IRGRP | stat.S_IROTH)

    files = [each.resolve() for each in parts_present(path).values()]
    ours = set(spec_file.resolve().parents)
    hidden = any(each.name.startswith(".") for file in files for each in {file, *file.parents} - ours)
    return hidden or (any(map(is_closed, files)) and not is_closed(spec_file))


def _without_sweep(spec: Spec) -> Spec:
    promote = spec.promote
    if spec.sweep and spec.data.target is None:
        # Data with no target is judged by the sweep's metric.
        objective = spec.sweep.objective
        promote = promote.model_copy(
            update={"metric": objective.primary_metric, "goal": promote.goal or objective.goal}
        )
    return spec.model_copy(update={"sweep": None, "promote": promote})
