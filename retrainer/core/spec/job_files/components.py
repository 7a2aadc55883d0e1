"""Azure ML's components: a command, or a pipeline, with declared inputs in place of values."""

from contextlib import suppress
from typing import Any

from retrainer.core.errors import UsageError

Fields = dict[str, Any]

_VALUE_TYPES = ("string", "integer", "number", "boolean")
# They describe the component, and mean something else or nothing in a job.
_ABOUT_IT = ("$schema", "name", "version", "type", "is_deterministic", "properties", "inputs", "outputs")
_ABOUT_A_PORT = ("description", "optional", "default", "min", "max", "enum", "intellectual_property")


def is_component(document: Fields) -> bool:
    inputs = document.get("inputs")
    declares = isinstance(inputs, dict) and any(map(takes_a_value, inputs.values()))
    return declares or "version" in document or "Component" in str(document.get("$schema"))


def takes_a_value(declared: Any) -> bool:
    """As against data."""
    return isinstance(declared, dict) and str(declared.get("type")).lower() in _VALUE_TYPES


def ports(fields: Fields, key: str) -> Fields:
    """Its inputs, its outputs or its jobs."""
    if not isinstance(found := fields.get(key) or {}, dict):
        raise UsageError(f"{key} should hold names, each with its settings.")
    return {str(name): each for name, each in found.items()}


def port(declared: Any) -> Fields:
    """An input or an output of data, as a job has it."""
    fields = declared if isinstance(declared, dict) else {}
    return {key: value for key, value in fields.items() if key not in _ABOUT_A_PORT}


def execution_of(component: Fields) -> Fields:
    """The keys that it shares with a job."""
    return {key: value for key, value in component.items() if key not in _ABOUT_IT}


def as_job(component: Fields) -> Fields:
    """A command component by itself: each input has its default, or whatever an override has given it."""
    inputs = {
        name: value_for(name, each, None)
        if takes_a_value(each)
        else port(each)
        if isinstance(each, dict)
        else each
        for name, each in ports(component, "inputs").items()
    }
    outputs = {name: port(each) for name, each in ports(component, "outputs").items()}
    return execution_of(component) | {"type": "command", "inputs": inputs, "outputs": outputs}


def value_for(name: str, declared: Fields, given: Any) -> Any:
    """The value or the default, in the declared type. The SDK writes a default as text, and true as 1."""
    value: Any = declared.get("default") if given is None else given
    kind = str(declared["type"]).lower()
    if value is None:
        return None
    if kind == "string":
        value = str(value)
    elif kind == "boolean":
        value = {"true": True, "1": True, "false": False, "0": False}.get(str(value).lower(), value)
    elif isinstance(value, str):
        with suppress(ValueError):
            value = int(value) if value.lstrip("-").isdecimal() else float(value)
    types = {"string": (str,), "boolean": (bool,), "integer": (int,), "number": (int, float)}[kind]
    if type(value) not in types:
        raise UsageError(f"The input {name} is {value!r}, but its type is {kind}.")
    if declared.get("enum") and str(value) not in map(str, declared["enum"]):
        raise UsageError(f"The input {name} is {value!r}, but must be one of {declared['enum']}.")
    for key, sign in (("min", 1), ("max", -1)) if kind in ("integer", "number") else ():
        if isinstance(limit := declared.get(key), int | float) and sign * value < sign * limit:
            raise UsageError(f"The input {name} is {value}, but its {key} is {limit}.")
    return value
