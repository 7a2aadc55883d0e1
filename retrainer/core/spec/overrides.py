"""Applies `--set key=value` to a document."""

import copy
from typing import Any

from retrainer.core.errors import UsageError
from retrainer.core.spec.documents import parse
from retrainer.core.spec.limits import MAX_DEPTH


def override(document: dict[str, Any], change: str) -> list[str]:
    """Returns the keys that lead to the new value."""
    dotted, equals, text = change.partition("=")
    keys = dotted.strip().split(".")
    if not equals or not all(keys):
        raise UsageError(f"Cannot understand --set {dotted}.", "Write it as --set train.inputs.max_depth=5.")
    if len(keys) > MAX_DEPTH:
        raise UsageError(f"--set {dotted[:40]}... is over the limit of {MAX_DEPTH} levels of nesting.")
    section = document
    for key in keys[:-1]:
        if section is document and (key, section.get(key)) == ("sweep", "auto"):
            section[key] = {"search_space": "auto"}
        # Copied, since a YAML anchor may share this section with another.
        section[key] = {} if section.get(key) is None else copy.copy(section[key])
        section = section[key]
        if not isinstance(section, dict):
            raise UsageError(f"--set {dotted}: {key} is a value, not a section.", f"Set {key} as a whole.")
    section[keys[-1]] = _value(text, dotted)
    return keys


def _value(text: str, key: str) -> Any:
    """Numbers, booleans, null, quoted text, [lists] and {sections} are YAML. All else is text as typed."""
    if text.startswith(("[", "{")):
        return parse(text, f"--set {key}")
    try:
        value = parse(text, key)
    except UsageError:
        return text
    quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    plain = len(text.split()) == 1 and text[0] not in "#&!" and text != "---"
    return value if quoted or (plain and isinstance(value, bool | int | float | None)) else text
