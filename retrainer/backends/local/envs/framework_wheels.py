"""Which build of a framework this machine uses."""

import platform
import sys
from contextlib import suppress
from importlib import metadata

from retrainer.backends.local.compute import driver_cuda
from retrainer.programs.training.catalog.trainers import Trainer


def build_here(trainer: Trainer, *, gpu: bool) -> list[str]:
    """The requirements for this trainer's framework."""
    if not trainer.packages:
        return []
    usual, for_cpus = trainer.packages[0], trainer.packages[-1]
    if gpu:
        build = trainer.gpu_package or usual
        # One from PyTorch's own index says in its version which CUDA it has.
        if trainer.cuda12_package and "+cu12" not in _version(usual) and (driver_cuda() or 13) < 13:
            build = trainer.cuda12_package
    else:
        # The smaller builds are not published for every platform.
        smaller = sys.platform == "linux" and platform.machine() == "x86_64"
        build = next(filter(_version, trainer.packages), for_cpus if smaller else usual)
    return [build, *trainer.companions]


def _version(name: str) -> str:
    """Empty if it is not installed."""
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(name)
    return ""
