"""The pretrained models that a spec names: which exact weights each name means today."""

import json
from functools import cache
from pathlib import Path
from typing import Any

from retrainer.core.base.hashing import digest, file_digest
from retrainer.core.errors import TransientError, UsageError
from retrainer.core.spec import Spec
from retrainer.programs.common.files import PRETRAINED_FOLDER
from retrainer.programs.training.catalog.pretrained import CONFIG_FILE, files_in, name_hash


def _names(spec: Spec) -> list[str]:
    if spec.train.model_name is None:
        return []
    searched = spec.sweep.search_space.get("model_name") if spec.sweep else None
    return [spec.train.model_name, *map(str, (searched.values or ()) if searched else ())]


def _folder(spec: Spec, name: str) -> Path | None:
    return folder if (folder := spec.file.parent / Path(name).expanduser()).is_dir() else None


def revisions_of(spec: Spec) -> dict[str, str]:
    """By the hash of each name: its commit on the hub, or the hash of its folder's files."""
    return {name_hash(name): _revision(spec, name) for name in _names(spec)}


def pretrained_files(spec: Spec) -> dict[str, Path]:
    """Those that a job cannot download, by their place beside its code."""
    return {
        f"{PRETRAINED_FOLDER}/{_revision(spec, name)}/{file.name}": file
        for name in _names(spec)
        if (folder := _folder(spec, name))
        for file in files_in(folder)
    }


def configs_of(spec: Spec) -> dict[str, dict[str, Any]]:
    return {
        name: json.loads(((_folder(spec, name) or _on_the_hub(name)) / CONFIG_FILE).read_bytes())
        for name in _names(spec)
    }


def _revision(spec: Spec, name: str) -> str:
    if folder := _folder(spec, name):
        return _hashed(tuple((file, file.stat().st_ctime_ns) for file in files_in(folder)))
    return _on_the_hub(name).name


@cache
def _hashed(files: tuple[tuple[Path, int], ...]) -> str:
    return digest({file.name: file_digest(file) for file, _ in files})


@cache
def _on_the_hub(name: str) -> Path:
    """The folder of its commit in the hub's cache, which also answers when the hub cannot be reached."""
    # Imported here because it is slow to load.
    from huggingface_hub import errors, hf_hub_download

    repository, _, revision = name.partition("@")
    try:
        return Path(hf_hub_download(repository, CONFIG_FILE, revision=revision or None)).parent
    except errors.LocalEntryNotFoundError:
        raise TransientError(
            f"The model {name} is no folder here, and the Hugging Face hub cannot be reached or refuses it.",
            "Check train.inputs.model_name, or download the model and name its folder there.",
        ) from None
    except (errors.HfHubHTTPError, ValueError):
        raise UsageError(
            f"The model {name} is neither a folder here nor open to you on the Hugging Face hub.",
            "Check train.inputs.model_name. A private model needs HF_TOKEN.",
        ) from None
