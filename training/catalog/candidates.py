"""Several inputs as one word, such as `model=linear,C=0.1`. Light to import.

Azure ML's search spaces cannot make a parameter depend on the model, but they can choose among these.
"""

import contextlib
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

CANDIDATE = "candidate"


def pack_inputs(inputs: Mapping[str, Any]) -> str:
    return ",".join(
        f"{quote(str(name), safe='')}={quote(str(value), safe='')}" for name, value in inputs.items()
    )


def unpack_inputs(text: str) -> dict[str, Any]:
    pairs = (piece.partition("=") for piece in text.split(",") if piece)
    return {unquote(name): typed(unquote(value)) for name, _, value in pairs}


def typed(text: str) -> Any:
    for number in (int, float):
        with contextlib.suppress(ValueError):
            return number(text)
    return {"true": True, "false": False, "none": None, "null": None}.get(text.lower(), text)
