"""Azure ML's command and sweep files. What only Azure acts on is left untyped, for its SDK to check."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, ValidationInfo, field_validator, model_validator

from retrainer.core.spec.commands import PLACEHOLDER, is_harmless, placeholders
from retrainer.core.spec.schema import EnvironmentSection
from retrainer.core.spec.sections.base import (
    Count,
    InputValue,
    Scalar,
    Seconds,
    Section,
    Text,
    nearest,
    problem,
)
from retrainer.core.spec.sections.sweep import Distribution, Sweep

SWEEP_KEYS = ("sampling_algorithm", "search_space", "objective", "limits", "early_termination")

_OPTIONAL = re.compile(r"\$\[\[(.*?)\]\]", re.DOTALL)
_WORD = re.compile(r"(?<!\S)\$\{\{\s*([\w.-]+)\s*\}\}(?!\S)")
_NESTED = re.compile(r'(?i)": \{[^{}]*"type": "(choice|randint|q?_?(log)?_?(uniform|normal))"')
REMOTE = re.compile(r"(?!file:)[A-Za-z][A-Za-z0-9+.-]+:/|azureml:|git@")


def _location(value: Any, info: ValidationInfo) -> Path | str:
    if not isinstance(value, str) or not value or "\0" in value:
        raise problem("expected a path.")
    if REMOTE.match(value):
        return value
    return Path(
        os.path.abspath(Path((info.context or {})["folder"], os.path.expanduser(value.removeprefix("file:"))))
    )


def _key(name: Any) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]*", str(name)):
        raise problem("a name may hold only letters, digits, - and _, and may not start with a digit.")
    return str(name)


# A Path is on this machine, and text is elsewhere.
Location = Annotated[Path | str, PlainValidator(_location)]
Key = Annotated[str, BeforeValidator(_key)]
Kind = Annotated[
    Literal["uri_file", "uri_folder", "mltable", "mlflow_model", "custom_model", "triton_model"],
    BeforeValidator(lambda kind: str(kind).lower()),
]


class Input(Section):
    """Data at `path`, or a `value`. With neither, it is absent."""

    type: Kind = "uri_folder"
    path: Location | None = None
    value: InputValue = None
    mode: str | None = None
    path_on_compute: str | None = None
    datastore: str | None = None


class Output(Section):
    type: Kind = "uri_folder"
    path: str | None = None
    mode: str | None = None
    name: str | None = None
    version: str | None = None


class Machines(Section):
    instance_count: Count = 1
    instance_type: str | None = None
    shm_size: str | None = None
    docker_args: str | list[str] | None = None
    max_instance_count: Count | None = None
    locations: list[str] | None = None
    properties: dict[str, Any] | None = None


class Command(Section):
    """What a command job and a sweep's trial have in common."""

    command: Text = Field(min_length=1)
    code: Location | None = None
    environment: EnvironmentSection | None = None
    environment_variables: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], Text] = Field(
        default_factory=dict
    )
    resources: Machines | None = None
    distribution: dict[str, Any] | None = None
    queue_settings: dict[str, Any] | None = None

    @field_validator("environment", mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        # Azure has more ways to name one than a spec takes, and checks them itself.
        if isinstance(given, str) and given.startswith("azureml:"):
            return EnvironmentSection().model_copy(update={"reference": given})
        return {"reference": given} if isinstance(given, str) else given


class JobFile(Section):
    name: str | None = Field(None, pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,199}$")
    display_name: str | None = None
    description: str | None = None
    experiment_name: str | None = None
    tags: dict[str, Text | None] = Field(default_factory=dict)
    properties: dict[str, Text | None] = Field(default_factory=dict)
    compute: str | None = None
    identity: dict[str, Any] | None = None
    services: dict[str, Any] | None = None
    inputs: dict[
        Key, Annotated[Input, BeforeValidator(lambda v: v if isinstance(v, dict) else {"value": v})]
    ] = Field(default_factory=dict)
    outputs: dict[Key, Annotated[Output, BeforeValidator(lambda given: given or {})]] = Field(
        default_factory=dict
    )

    @property
    def runs(self) -> Command:
        raise NotImplementedError

    @property
    def sweep(self) -> Sweep | None:
        return None

    @property
    def timeout(self) -> float | None:
        """For each run of the command."""
        raise NotImplementedError

    @property
    def machines(self) -> Machines:
        return self.runs.resources or Machines()

    @property
    def values(self) -> dict[str, Scalar]:
        return {name: each.value for name, each in self.inputs.items() if each.value is not None}

    @property
    def data(self) -> dict[str, Path | str]:
        return {name: each.path for name, each in self.inputs.items() if each.path is not None}

    @property
    def script(self) -> str:
        """The command, less its optional parts that lack an input."""
        absent = {f"inputs.{name}" for name in self.inputs if name not in self.values | self.data}
        pasted = {f"inputs.{name}": value for name, value in self.values.items() if _is_flags(value)}
        text = _OPTIONAL.sub(
            lambda part: "" if absent & {*placeholders(part[1])} else part[1], self.runs.command
        )
        split = {f"search_space.{name}" for name, each in self.space.items() if _are_flags(each.values or ())}
        # A trial's value is not known yet, so the shell parts it into words.
        text = _WORD.sub(lambda match: f"$(printf %s {match[0]})" if match[1] in split else match[0], text)
        return PLACEHOLDER.sub(lambda match: str(pasted.get(match[1], match[0])), text)

    @property
    def space(self) -> dict[str, Distribution]:
        return self.sweep.search_space if self.sweep else {}

    @property
    def conditional(self) -> list[str]:
        """The searched names whose choices hold distributions of their own. Only Azure draws those."""
        return [
            name for name, each in self.space.items() if any(map(_NESTED.search, map(str, each.values or ())))
        ]

    @model_validator(mode="after")
    def _every_placeholder_is_filled(self) -> Self:
        known = ["name", *(f"inputs.{name}" for name in self.values | self.data)]
        known += [f"outputs.{name}" for name in self.outputs]
        known += [f"search_space.{name}" for name in self.space]
        for reference in placeholders(self.script):
            if reference not in known:
                keys = ("trial", "command") if self.sweep else ("command",)
                raise problem(f"nothing fills ${{{{{reference}}}}}. {nearest(reference, known)}", *keys)
        return self


class CommandLimits(Section):
    timeout: Seconds | None = None


class CommandFile(JobFile, Command):
    type: Literal["command"] = "command"
    limits: CommandLimits = CommandLimits()
    parent_job_name: str | None = None

    @property
    def runs(self) -> Command:
        return self

    @property
    def timeout(self) -> float | None:
        return self.limits.timeout


class SweepFile(JobFile, Sweep):
    trial: Command
    resources: Machines | None = None
    queue_settings: dict[str, Any] | None = None

    @property
    def runs(self) -> Command:
        return self.trial

    @property
    def sweep(self) -> Sweep:
        """On Azure, all trials run at once unless the file says otherwise."""
        limits = self.limits
        if "max_concurrent_trials" not in limits.model_fields_set:
            limits = limits.model_copy(update={"max_concurrent_trials": self.trials})
        return Sweep.model_validate({key: getattr(self, key) for key in SWEEP_KEYS} | {"limits": limits})

    @property
    def timeout(self) -> float | None:
        return self.limits.trial_timeout

    @property
    def machines(self) -> Machines:
        return self.trial.resources or self.resources or Machines()

    @field_validator("search_space", mode="before")
    @classmethod
    def _nested_choices_are_json(cls, given: Any) -> Any:
        def flat(space: Any) -> Any:
            if not (isinstance(space, dict) and isinstance(values := space.get("values"), list)):
                return space
            return space | {"values": [json.dumps(v) if isinstance(v, dict) else v for v in values]}

        return {name: flat(space) for name, space in given.items()} if isinstance(given, dict) else given

    @model_validator(mode="after")
    def _is_spelled_out(self) -> Self:
        if self.is_auto:
            raise problem(
                "auto is for a spec with a bundled trainer. List the distributions.", "search_space"
            )
        for key in ("primary_metric", "goal"):
            if getattr(self.objective, key) is None:
                raise problem("this key is required.", "objective", key)
        return self


def _are_flags(values: Sequence[Scalar]) -> bool:
    return any(map(_is_flags, values)) and all(_is_flags(each) or is_harmless(each) for each in values)


def _is_flags(value: Scalar) -> bool:
    """Azure pastes a value into the command, and people pass `--epochs 3 --fast`, or nothing, that way."""
    words = str(value).split(" ")
    return value == "" or (len(words) > 1 and words[0].startswith("-") and all(map(is_harmless, words)))
