"""This machine as a compute target: how many jobs it runs at once, and on what."""

import os
import re
import subprocess

from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import acquire
from retrainer.core.errors import UsageError
from retrainer.core.records import Compute
from retrainer.core.spec.sections.compute import ComputeSection

THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_variables(threads: int) -> dict[str, str]:
    # OpenMP's spinning threads slow a busy machine many times over.
    return dict.fromkeys(THREAD_VARIABLES, str(threads)) | {"OMP_WAIT_POLICY": "PASSIVE"}


def limit_threads() -> None:
    """Holds the libraries that are already imported to what the variables now say."""
    from threadpoolctl import ThreadpoolController

    pools = ThreadpoolController()
    for library, name in {"openmp": "OMP", "openblas": "OPENBLAS", "mkl": "MKL"}.items():
        if (threads := os.environ.get(f"{name}_NUM_THREADS", "")).isdecimal() and int(threads):
            pools.select(internal_api=library).limit(limits=int(threads))


def this_machine(compute: ComputeSection) -> Compute:
    chosen = os.environ.get("RETRAINER_MAX_JOBS")
    if chosen and not (chosen.isdecimal() and int(chosen) > 0):
        raise UsageError(f"RETRAINER_MAX_JOBS is {chosen!r}.", "Set it to a whole number above 0.")
    limit = int(chosen) if chosen else cores()
    return Compute(
        name="this machine", max_jobs=min(limit, compute.max_instances or limit), has_gpu=_has_gpu()
    )


def take_slot(layout: Layout, compute: Compute) -> int | None:
    """The lock of a free slot, if there is one. All jobs of a workspace share its slots."""
    for slot in range(compute.max_jobs):
        try:
            return acquire(layout.lock(f"slot-{slot}"), wait=False)
        except BlockingIOError:
            continue
    return None


def driver_cuda() -> int | None:
    """The major version of the newest CUDA that the GPU's driver can run."""
    found = re.search(r"CUDA Version\s*: (\d+)", _nvidia_smi())
    return int(found[1]) if found else None


def _has_gpu() -> bool:
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and "GPU 0" in _nvidia_smi("-L")


def _nvidia_smi(*flags: str) -> str:
    try:
        return subprocess.run(
            ["nvidia-smi", *flags], capture_output=True, text=True, timeout=30, check=False
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return ""
