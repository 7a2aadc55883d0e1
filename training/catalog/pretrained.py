"""A pretrained model's files. Light to import, for checking a spec."""

from __future__ import annotations

import hashlib
from pathlib import Path

from ...common.errors import InputError

# Apache-2.0. Its features need no fine-tuning to be good, and it is quick enough for a CPU.
DEFAULT_IMAGE_MODEL = "facebook/dinov2-small@ed25f3a31f01632728cabb09d1542f84ab7b0056"
# Apache-2.0.
DEFAULT_FORECAST_MODEL = "amazon/chronos-2@915ec4364a8c2ad819c5cbfaf17fb092943969b0"
CONFIG_FILE = "config.json"
# Weights, settings and vocabularies. None of these can hold code.
PATTERNS = ("model*.safetensors", "*.json", "*.txt", "*.model")


def files_in(folder: Path) -> list[Path]:
    found = sorted({file for pattern in PATTERNS for file in folder.glob(pattern)})
    if not ((folder / CONFIG_FILE).is_file() and any(file.suffix == ".safetensors" for file in found)):
        raise InputError(
            f"The model in {folder} lacks {CONFIG_FILE} or model.safetensors.",
            "Save it with transformers' save_pretrained. A pickle could run code, so none is read.",
        )
    return found


def name_hash(name: str) -> str:
    """Stands for a model's name where a path could not."""
    return f"m{hashlib.sha256(name.encode()).hexdigest()[:8]}"
