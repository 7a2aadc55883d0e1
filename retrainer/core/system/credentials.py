"""Recognises a password, a key or a token that is written out, so that it is not stored or passed on."""

import re
from collections.abc import Mapping
from pathlib import Path

from retrainer.core.errors import UsageError

_NAME = (
    r"(?:password|passwd|secret|(?:secret|api|access|account|private)[_-]?key"
    r"|(?:access|auth|api|sas|hf)[_-]?token)"
)
# What starts like this refers to a secret that is kept elsewhere.
_VALUE = r"(?![$%{<]|env:|block:|keyvault:|\*\*|(?:none|null|true|false)\b)[^\s\"']{4,}"
_ANYWHERE = (
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY|://[^/@\s:\"']{0,99}:(?![$%{<*])[^/@\s\"']{1,199}@"
    r"|(?:AccountKey=|[?&]sig=)[\w%+/]{20}|;\s?(?:pwd|password)=" + _VALUE
)
_IN_QUOTES = re.compile(rf"(?i){_NAME}[\"']?\]?\s*(?::\s*str\s*=|[:=])\s*[\"']{_VALUE}[\"']|{_ANYWHERE}")
# Settings files need no quotes. A number there is more likely a word's entry in a vocabulary.
_BARE = re.compile(rf"(?i){_NAME}[ \t]*[:=][ \t]*(?![\d.-]+\b){_VALUE}")
_SETTINGS = (".yaml", ".yml", ".ini", ".cfg", ".conf", ".env", ".properties", ".txt", "")


def is_credential(name: str, value: object) -> bool:
    """For a variable, an input or a tag."""
    named = (
        re.search(rf"(?i){_NAME}$", name)
        and isinstance(value, str)
        and re.match(_VALUE, value, re.IGNORECASE)
    )
    return bool(named or re.search(_ANYWHERE, str(value), re.IGNORECASE))


def refuse_credentials(files: Mapping[str, Path]) -> None:
    """For the files that a model would carry, by the names to call them."""
    for name, file in files.items():
        text = file.read_bytes().replace(b"\0", b"").decode("latin-1")
        if found := _IN_QUOTES.search(text) or (_BARE.search(text) if file.suffix in _SETTINGS else None):
            line = text.count("\n", 0, found.start()) + 1
            raise UsageError(
                f"The model needs {name}, which seems to hold a password or a key on line {line}.",
                "Read that from an environment variable, or keep it in a file that the model does not need.",
            )
