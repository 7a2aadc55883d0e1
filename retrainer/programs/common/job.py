"""What the programs that jobs run have in common: their flags, their JSON files and their exit code."""

from __future__ import annotations

import argparse
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..portable.cells.images import STORE_VARIABLE as IMAGES_VARIABLE
from .errors import ERROR_PREFIX, InputError


def parser_of(description: str | None, *paths: str) -> argparse.ArgumentParser:
    """It requires a flag for each of `paths`, and `--output`."""
    parser = argparse.ArgumentParser(description=description)
    for name in (*paths, "output"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    return parser


def add_images_option(parser: argparse.ArgumentParser) -> None:
    """The folder goes in a variable, where any model, and any process that loads pictures, finds it."""

    def use(folder: str) -> Path:
        os.environ[IMAGES_VARIABLE] = os.path.abspath(folder)
        return Path(folder)

    parser.add_argument("--images", type=use, help="the folder of the pictures that the rows name")


def read_json(file: Path | str) -> Any:
    return json.loads(Path(file).read_bytes())


def write_json(file: Path, value: object) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(value), encoding="utf-8")


def refusal(error: InputError) -> dict[str, Any]:
    """A summary that is an answer, not a failure: the same inputs would give it again, so none is retried."""
    return {"refused": [error.cause, error.remedy]}


def run(main: Callable[[], None]) -> None:
    """Ends the process. An expected failure is printed without a traceback."""
    try:
        main()
    except InputError as error:
        print(f"{ERROR_PREFIX}{error}", file=sys.stderr)
        sys.exit(2)
    sys.exit(0)
