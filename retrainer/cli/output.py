"""Plain output: text, tables and JSON."""

import json
import os
import re
import shlex
import shutil
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from operator import methodcaller
from pathlib import Path

from retrainer.cli.options import DEFAULT_SPEC

# Data and logs may hold sequences that a terminal would obey.
_CONTROL = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def clean(text: str) -> str:
    return _CONTROL.sub("", re.sub("\r\n?", "\n", text))


def say(text: str = "") -> None:
    print(clean(text), flush=True)


def tell(text: str) -> None:
    """On standard error, which leaves the result alone."""
    print(clean(text), file=sys.stderr, flush=True)


def note(*texts: str) -> None:
    for text in texts:
        tell(f"Note: {text}")


@contextmanager
def interruptible(advice: str = "") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        tell(f"Interrupted. {advice}".strip())
        raise SystemExit(130) from None


def print_json(value: object) -> None:
    """It may be or hold records."""
    print(json.dumps(value, indent=2, allow_nan=False, default=methodcaller("model_dump", mode="json")))


def print_json_list(items: Iterable[object]) -> None:
    """As `print_json` would, without holding them all."""
    before = "[\n"
    for item in items:
        sys.stdout.write(before + textwrap.indent(json.dumps(item, indent=2, allow_nan=False), "  "))
        before = ",\n"
    print("[]" if before[0] == "[" else "\n]")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wrapped or cut, so that names can be copied."""
    lines = [[clean(str(cell)).replace("\n", " ") for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


def local_time(moment: datetime) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M:%S")


def program(name: str) -> str:
    """How to call one of this environment's programs from here, whether or not it is active."""
    path = Path(sys.executable).with_name(name)
    if not path.exists() or shutil.which(name) == str(path):
        return name
    return shlex.quote(min(str(path), os.path.join(".", os.path.relpath(path)), key=len))


def command_line(words: str, spec: Path, workspace: str | None = None, overrides: Sequence[str] = ()) -> str:
    """A command that works when pasted where this one was run."""
    flags = [word for each in overrides for word in ("--set", each)]
    flags += ["--workspace", workspace] if workspace else []
    flags += [] if spec.absolute() == DEFAULT_SPEC.absolute() else ["--spec", str(spec)]
    return " ".join([program("retrainer"), words, *map(shlex.quote, flags)])
