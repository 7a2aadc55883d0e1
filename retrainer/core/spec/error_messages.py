"""Words each mistake in a document, with its line."""

from collections.abc import Iterable
from itertools import islice

from pydantic_core import ErrorDetails

from retrainer.core.errors import UsageError
from retrainer.core.spec.documents import line_of

_MOST_SHOWN = 100
_EXPECTED = {
    "missing": "this key is required.",
    "model_type": "expected keys and values.",
    "dict_type": "expected keys and values.",
    "tuple_type": "expected a list.",
    "path_type": "expected a path.",
    "too_short": "this cannot be empty.",
}


def validation_error(
    mistakes: Iterable[ErrorDetails], text: str, name: str, overridden: list[list[str]]
) -> UsageError:
    """`text` and `name` are the file's. `overridden` holds the keys that the command line has set."""
    lines = dict.fromkeys(_worded(each, text, name, overridden) for each in islice(mistakes, _MOST_SHOWN))
    return UsageError("\n".join(lines))


def _worded(details: ErrorDetails, text: str, name: str, overridden: list[list[str]]) -> str:
    # Pydantic puts a union's member, such as `tuple[str, ...]`, among the keys.
    keys = [key for key in details["loc"] if "[" not in str(key)]
    keys += details.get("ctx", {}).get("at", ())
    message = _EXPECTED.get(details["type"], details["msg"].replace("Input should", "this should"))
    if any(keys[: len(change)] == change[: len(keys)] for change in overridden):
        where = "On the command line"
    else:
        line = line_of(text, keys)
        where = f"{name}, line {line}" if line else name
    return f"{where}: {'.'.join(map(str, keys))}: {message}{'' if message[-1] in '.?}' else '.'}"
