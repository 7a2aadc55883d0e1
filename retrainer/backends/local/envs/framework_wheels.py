"""Which build of a framework this machine uses."""

import platform
import sys
from contextlib import suppress
from importlib import metadata

from retrainer.training.catalog.trainers import Trainer


def build_here(trainer: Trainer, *, gpu: bool) -> list[str]:
    """The requirements for this trainer's framework."""
    if not trainer.packages:
        return []
    usual, for_cpus = trainer.packages[0], trainer.packages[-1]
    if gpu:
        build = trainer.gpu_package or usual
    else:
        # The smaller builds are not published for every platform.
        smaller = sys.platform == "linux" and platform.machine() == "x86_64"
        build = next(filter(_is_installed, trainer.packages), for_cpus if smaller else usual)
    return [build, *trainer.companions]


def _is_installed(name: str) -> bool:
    with suppress(metadata.PackageNotFoundError):
        return metadata.distribution(name) is not None
    return False
