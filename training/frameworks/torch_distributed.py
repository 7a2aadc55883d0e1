"""Finds PyTorch's device, and joins the other processes that Azure ML or torchrun has started."""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed

from ..fit.process_group import ProcessGroup, on_gpu

T = TypeVar("T")


@dataclass(frozen=True)
class TorchProcessGroup(ProcessGroup):
    # The process group for gradients. None is the default one, gloo, which carries everything else.
    group: Any = None

    def gather(self, value: T) -> list[T]:
        values = [value] * self.size
        distributed.all_gather_object(values, value)
        return values

    def share(self, value: T) -> T:
        box = [value]
        distributed.broadcast_object_list(box)
        return box[0]


@contextmanager
def join_process_group(device: str) -> Iterator[ProcessGroup]:
    place, gpu = int(os.environ.get("LOCAL_RANK", 0)), None
    if device != "cpu" and on_gpu(device, _obstacle()):
        gpu = place % torch.cuda.device_count()
        torch.cuda.set_device(gpu)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield ProcessGroup(gpu)
        return
    # Left to itself gloo goes by the host's name, which in a container may lead to loopback.
    if re.fullmatch(r"[a-z]+\d\w*", interface := os.environ.get("NCCL_SOCKET_IFNAME", "")):
        os.environ.setdefault("GLOO_SOCKET_IFNAME", interface)
    distributed.init_process_group("gloo")
    ranks = TorchProcessGroup(gpu, distributed.get_rank(), distributed.get_world_size())
    # NCCL refuses two processes on one GPU.
    if all(ranks.gather(gpu == place and distributed.is_nccl_available())):
        ranks = TorchProcessGroup(gpu, ranks.rank, ranks.size, distributed.new_group(backend="nccl"))
    yield ranks
    # Not after an error, when the others may never arrive.
    distributed.barrier()
    distributed.destroy_process_group()


def _obstacle() -> str | None:
    if torch.version.cuda is None:
        return f"PyTorch {torch.__version__} is a build without CUDA"
    with warnings.catch_warnings(record=True) as said:
        # An old driver is reported only as a warning.
        warnings.simplefilter("always")
        if not torch.cuda.is_available():
            why = f" ({str(said[0].message).partition('. ')[0]})" if said else ""
            return f"PyTorch, built for CUDA {torch.version.cuda}, finds none{why}"
    try:
        torch.ones(
            1, device=f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % torch.cuda.device_count()}"
        ).sum().item()
    except RuntimeError as error:
        return str(error).partition("\n")[0].rstrip(".")
    return None
