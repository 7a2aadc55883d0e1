"""The hashes that name data, code and jobs."""

import hashlib
import json
from pathlib import Path
from typing import Any


def digest(value: Any) -> str:
    text = json.dumps(value, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def file_digest(path: Path, length: int | None = None) -> str:
    """Of the whole file, or of its first `length` bytes."""
    with path.open("rb") as file:
        if length is None:
            return hashlib.file_digest(file, "sha256").hexdigest()
        hashed = hashlib.sha256()
        while chunk := file.read(min(1 << 20, length - file.tell())):
            hashed.update(chunk)
        return hashed.hexdigest()
