"""Recognises a password, a key or a token that is written out, so that it is not stored or passed on."""

import re
from collections.abc import Mapping
from pathlib import Path

from retrainer.core.errors import UsageError

_LONG_NAMES = r"password|passwd|secret|(?:secret|api|access|account|private|storage)[_-]?key"
_TOKENS = r"(?:access|auth|api|sas|hf|github|gitlab|tracking|bot|databricks)[_-]?token|(?<![\w-])token"
# Such as has_password, or the name of a Key Vault's secret.
_OTHER_THINGS = "".join(
    f"(?<!{each}[_-])" for each in ("has", "is", "use", "reset", "forgot", "col", "vault")
)
_NAME = rf"{_OTHER_THINGS}(?:{_LONG_NAMES}|{_TOKENS}|(?<![a-z])(?:pwd|pass))"
# What starts like this is a placeholder or a path, or refers to a secret that is kept elsewhere.
_NO_VALUE = r"(?![-$%{<\[*/.~]|env:|block:|keyvault:|(?:none|null|true|false|password|pass|secret)\b)"
_VALUE = _NO_VALUE + r"[^\s\"']{4,}"
_ANYWHERE = (
    rf"-----BEGIN [A-Z ]{{0,20}}PRIVATE KEY|://[^/@\s:\"']{{0,99}}:{_NO_VALUE}[^/@\s\"']{{1,199}}@"
    rf"|(?:AccountKey=|[?&]sig=)[\w%+/]{{20}}|(?:;\s?|\buser=\w+ )(?:pwd|password)={_VALUE}"
)
# A token in quotes is most often a word of a text.
_IN_QUOTES = re.compile(
    rf"(?i){_NAME}(?<![^\w-]token)[\"']?\]?\s*(?::\s*str\s*=|[:=])\s*[\"']{_NO_VALUE}[^\n\"']{{4,}}[\"']|{_ANYWHERE}"
)
_BARE = re.compile(rf"(?i){_NAME}[ \t]*[:=][ \t]*[\"']?{_VALUE}")
_IN_A_COMMAND = re.compile(rf"(?i)(?:--[\w-]*?{_NAME}[ =]|{_NAME}=)[\"']?{_VALUE}")
# These need no quotes.
_SETTINGS = (".yaml", ".yml", ".ini", ".cfg", ".conf", ".env", ".properties")
_WAIVER = "not a secret"


def is_credential(name: str, value: object) -> bool:
    """For a variable, an input, a tag or a command."""
    named = re.search(rf"(?i){_NAME}$", name) and re.match(_VALUE, str(value), re.IGNORECASE)
    return bool(named or _IN_A_COMMAND.search(str(value)) or re.search(_ANYWHERE, str(value), re.IGNORECASE))


def refuse_credentials(files: Mapping[str, Path]) -> None:
    """For the files that a model would carry, by the names to call them."""
    for name, file in files.items():
        text = file.read_bytes().replace(b"\0", b"").decode("ascii", "replace")
        patterns = (_IN_QUOTES, _BARE) if file.suffix in _SETTINGS else (_IN_QUOTES,)
        for found in (each for pattern in patterns for each in pattern.finditer(text)):
            if _WAIVER not in text[found.end() : found.end() + 200].partition("\n")[0]:
                line = text.count("\n", 0, found.start()) + 1
                raise UsageError(
                    f"The model needs {name}, which seems to hold a password or a key on line {line}.",
                    f"Read that from an environment variable. Or end the line with: # {_WAIVER}",
                )
