"""Reads YAML safely, and finds the line of a key."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml as pyyaml
from ruamel.yaml import YAML
from ruamel.yaml.constructor import DuplicateKeyError, SafeConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode, SequenceNode

from retrainer.core.errors import UsageError
from retrainer.core.spec.limits import MAX_BYTES, check_extent, check_size


class _Constructor(SafeConstructor):
    """Keeps dates as text: no key takes a date."""


_Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)


class _AzureLoader(pyyaml.SafeLoader):
    """YAML 1.1, as Azure ML's SDK reads it: there `no` is false, and `1e-3` is text."""


_AzureLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def _yaml() -> YAML:
    # YAML 1.2, in which 1e-3 is a number and a column called `no` is text.
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def read_text(path: Path) -> str:
    with path.open("rb") as file:
        check_size(path, len(raw := file.read(MAX_BYTES + 1)))
    try:
        return raw.decode("utf-16" if raw[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from None


def parse(text: str, name: str, *, as_azure: bool = False) -> Any:
    check_size(name, len(text))
    try:
        check_extent(name, pyyaml.parse(text, _AzureLoader) if as_azure else _yaml().parse(text))
        return pyyaml.load(text, _AzureLoader) if as_azure else _yaml().load(text)
    except UsageError:
        raise
    except Exception as error:
        # Both parsers raise any built-in error for a value that does not fit its tag.
        # The parser's own message quotes the source, which may hold a secret.
        mark = getattr(error, "problem_mark", None)
        where = f"{name}, line {mark.line + 1}" if mark else name
        cause = getattr(error, "problem", None) or "it cannot be parsed"
        if isinstance(error, DuplicateKeyError):
            raise UsageError(f"{where}: {cause.split(' with value')[0]}.", "Keep one of the two.") from None
        raise UsageError(
            f"{where}: this is not valid YAML: {cause}.",
            "Indent with spaces, and quote values that hold : # { or }, or that start with * or @.",
        ) from None


def azure_file(path: Path) -> tuple[dict[str, Any], str]:
    """One of Azure ML's own files: its keys, and its text."""
    if not path.is_file():
        raise UsageError(f"There is no file at {path}.", "Check the path.")
    document = parse(text := read_text(path), path.name, as_azure=True)
    if not isinstance(document, dict):
        raise UsageError(f"{path} holds no keys.", "It should be one of Azure ML's YAML files.")
    return document, text


@lru_cache(maxsize=1)
def _nodes_of(text: str) -> Any:
    try:
        return _yaml().compose(text)
    except YAMLError:
        return None


def line_of(text: str, keys: Sequence[object]) -> int | None:
    """The line of the deepest of these nested keys that the document has."""
    node, line = _nodes_of(text), None
    for key in keys:
        if isinstance(node, MappingNode):
            pairs = [(name, value) for name, value in node.value if name.value == str(key)]
        elif isinstance(node, SequenceNode) and isinstance(key, int):
            pairs = [(item, item) for item in node.value[key : key + 1]]
        else:
            break
        if not pairs:
            break
        line, node = pairs[0][0].start_mark.line + 1, pairs[0][1]
    return line
