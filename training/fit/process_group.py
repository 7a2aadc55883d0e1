"""The processes that train one model together, and where they do it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeVar

from ...common.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class ProcessGroup:
    """One process by itself. Every member of a larger team must call `gather` and `share` in step."""

    # The number of this process's GPU, as CUDA counts them.
    gpu: int | None = None
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def place(self) -> str:
        where = "the CPU" if self.gpu is None else "the GPU"
        return where if self.size == 1 else f"{where}, in {self.size} processes"

    def gather(self, value: T) -> list[T]:
        """Each member's value, by rank."""
        return [value]

    def share(self, value: T) -> T:
        """The leader's value."""
        return value


def on_gpu(device: str, obstacle: str | None) -> bool:
    """`obstacle` says why the framework cannot use a GPU here, if it cannot."""
    if device == "gpu" and obstacle:
        raise InputError(
            f"The job was to train on a GPU, but has no usable one: {obstacle}.",
            "Check the machine's size and the environment, or set train.device to cpu.",
        )
    return device != "cpu" and not obstacle
