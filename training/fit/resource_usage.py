"""Measures how much of the machine a trainer uses, so that people can size their compute."""

from __future__ import annotations

import os
import re
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SAMPLE_SECONDS = 2


@contextmanager
def measuring(gpu: int | None) -> Iterator[dict[str, float]]:
    """The figures, filled in when the block ends. The GPU's are left out if they cannot be read."""
    figures: dict[str, float] = {}
    samples: list[tuple[float, float]] = []
    done = threading.Event()
    sampler = threading.Thread(target=_sample, args=(gpu, samples, done), daemon=True)
    began, busy = time.monotonic(), time.process_time()
    if gpu is not None:
        sampler.start()
    try:
        yield figures
    finally:
        done.set()
    figures["peak_memory_mb"] = round(_peak_bytes() / 2**20)
    figures["cpu_cores_used"] = round((time.process_time() - busy) / (time.monotonic() - began), 2)
    figures["cpu_cores"] = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    if gpu is None:
        figures.update(gpu_percent=0, peak_gpu_memory_mb=0)
        return
    sampler.join()
    if samples:
        figures["gpu_percent"] = round(sum(percent for percent, _ in samples) / len(samples), 1)
        figures["peak_gpu_memory_mb"] = max(memory for _, memory in samples)


def _peak_bytes() -> int:
    # On Linux getrusage also counts the peak of the process that started this one.
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def _sample(gpu: int, samples: list[tuple[float, float]], done: threading.Event) -> None:
    """Through the driver's own tool, which every GPU node has, whatever the framework."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    named = visible[gpu].strip() if visible[0] and gpu < len(visible) else gpu
    query = ["--query-gpu=utilization.gpu,memory.used", "--format=csv,noheader,nounits", f"--id={named}"]
    last = False
    while not last:
        last = done.wait(SAMPLE_SECONDS)
        with suppress(OSError, ValueError, subprocess.SubprocessError):
            percent, memory = map(
                float, subprocess.check_output(["nvidia-smi", *query], timeout=10).split(b",")
            )
            samples.append((percent, memory))
