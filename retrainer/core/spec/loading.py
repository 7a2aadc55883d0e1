"""Loads a spec file, or as much of one as a command needs."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from retrainer.core.errors import UsageError
from retrainer.core.spec.backends import BACKENDS, DEFAULT_BACKEND
from retrainer.core.spec.documents import parse, read_text
from retrainer.core.spec.error_messages import validation_error
from retrainer.core.spec.file_references import include_files
from retrainer.core.spec.overrides import override
from retrainer.core.spec.schema import Azure, Spec
from retrainer.core.spec.sections.data import DataReading
from retrainer.core.spec.sections.notify import Notify
from retrainer.core.spec.sections.sql import Sql
from retrainer.core.spec.training_pipeline import with_pipeline
from retrainer.programs.training.catalog.pretrained import DEFAULT_IMAGE_MODEL

_MOST_SECTIONS = 50


def load_spec(
    file: str | Path = "retrainer.yaml",
    overrides: Sequence[str] = (),
    workspace: str | None = None,
    *,
    trusted: bool = True,
) -> Spec:
    """Read and validate a spec.

    Args:
        file: The spec file. Paths in it are relative to its folder.
        overrides: Changes to the spec, each written as dotted.key=value.
        workspace: Use this workspace in place of the spec's.
        trusted: Let the overrides name a job file, which chooses what is executed.

    Returns:
        The spec, with its defaults filled in.

    Raises:
        UsageError: The file is missing or has mistakes. The message gives the line of each.
    """
    path = Path(os.path.abspath(file))
    if not path.is_file():
        raise UsageError(
            f"There is no spec at {path}.",
            "Write one with `retrainer init DATA --target COLUMN`, or name one with --spec.",
        )
    if path.suffix in (".py", ".ipynb"):
        raise UsageError(
            f"{path.name} is Python code, not a spec.",
            "A spec is YAML. It names a script in train.command, and a feature function in data.features.",
        )
    text = read_text(path)
    document = parse(text, path.name)
    if not isinstance(document, dict):
        raise UsageError(f"{path} holds no keys.", "A spec needs name and data.")
    changes = [*overrides, *([f"workspace={workspace}"] if workspace else [])]
    include_files(document, path.parent)
    overridden = []
    for change in changes:
        overridden.append(override(document, change))
        if trusted:
            include_files(document, path.parent)
    as_loaded = json.dumps(document, default=str)
    try:
        spec = Spec.model_validate(document, context={"folder": path.parent})
    except ValidationError as error:
        raise validation_error(error.errors(), text, path.name, overridden) from None
    spec._file, spec._as_loaded = path, as_loaded
    if "image" in spec.data.types.values() and (suited := for_images(spec)) is not spec:
        return suited
    return with_pipeline(spec.fitted_to_its_trainer())


def for_images(spec: Spec) -> Spec:
    """The spec of data that has pictures. Unless it says otherwise, a pretrained model learns from them."""
    if spec.train.model_name or not (spec.train.bundled and spec.train.takes_images):
        return spec
    # From the text, since loading has left out what only the PyTorch trainer takes.
    document = json.loads(spec.as_loaded)
    override(document, f"train.inputs.model_name={DEFAULT_IMAGE_MODEL}")
    suited = Spec.model_validate(document, context={"folder": spec.file.parent})
    suited._file, suited._as_loaded = spec.file, json.dumps(document)
    return suited.fitted_to_its_trainer().model_copy(update={"name": spec.name, "data": spec.data})


def load_reading(file: Path | None, overrides: Sequence[str]) -> DataReading:
    """How data is read: as the spec says, if there is one, and then as the overrides say."""
    given = load_spec(file).data.model_dump(include=set(DataReading.model_fields)) if file else {}
    document = {"data": given}
    overridden = [override(document, change) for change in overrides]
    for keys in overridden:
        if keys[0] != "data" or len(keys) < 2:
            raise UsageError(
                f"--set {'.'.join(keys)} does not say how data is read.", "Set a key under data."
            )
    try:
        return DataReading.model_validate(document["data"])
    except ValidationError as error:
        located = [details | {"loc": ("data", *details["loc"])} for details in error.errors()]
        raise validation_error(located, "", "", [["data"]]) from None


def load_settings(changes: Sequence[str], flag: str) -> dict[str, Any]:
    """Nested keys and values, each written as an override is."""
    document: dict[str, Any] = {}
    for change in changes:
        try:
            override(document, change)
        except UsageError as error:
            raise UsageError(error.cause.replace("--set", flag), "Write it as key=value.") from None
    return document


def load_workspace_settings(file: Path) -> tuple[str, Azure]:
    """The spec's `workspace` and `azure`, as far as they can be read from a file that may be broken."""
    sections = _salvaged(file)
    given = sections.get("azure")
    known = {key: str(given[key]) for key in Azure.model_fields if isinstance(given, dict) and given.get(key)}
    named = str(sections.get("workspace"))
    return named if named in BACKENDS else DEFAULT_BACKEND, Azure.model_construct(**known)  # type: ignore[arg-type]


def load_secret_names(file: Path) -> list[str]:
    """The environment variables that hold the spec's secrets, as far as that much of it can be read."""
    data = _salvaged(file).get("data")
    try:
        sql = (
            Sql.model_validate(data.get("sql"), context={"folder": file.parent})
            if isinstance(data, dict)
            else None
        )
    except ValidationError:
        sql = None
    return [*filter(None, [load_notify(file).variable]), *(sql.variables if sql else ())]


def load_name(file: Path) -> str | None:
    """None if the file is gone, or has no name that can be read."""
    return str(name) if (name := _salvaged(file).get("name")) else None


def load_notify(file: Path) -> Notify:
    """Who must hear that the file is broken, if that much of it can be read."""
    try:
        return Notify.model_validate(_salvaged(file).get("notify") or {})
    except ValidationError:
        return Notify()


def _salvaged(file: Path) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    with suppress(UsageError, OSError):
        text = read_text(file)
        # The whole file, else each top-level key by itself.
        for piece in (text, *re.split(r"(?m)^(?=\w)", text, maxsplit=_MOST_SECTIONS)):
            with suppress(UsageError):
                if isinstance(parsed := parse(piece, file.name), dict):
                    sections = parsed | sections
    return sections
