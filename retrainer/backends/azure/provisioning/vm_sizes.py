"""What is known about machine sizes without asking Azure."""

import re
from collections.abc import Iterable

from retrainer.core.errors import UsageError

_RETIRED = re.compile(
    r"standard_(nc\d+r?(_promo)?|nc\d+r?s_v[23]|nd\d+r?s|nv\d+(_promo)?|nv\d+[ahm]*s_v[234])"
)
# N sizes with an AMD card or an FPGA, which run no CUDA.
_NOT_NVIDIA = re.compile(r"standard_n([gmp]\d|.*_(v[67]\d0|mi\d+x?)_)")
# Since July 2026 a new subscription cannot deploy these series, and none gets more quota for them.
_RESTRICTED = re.compile(r"standard_[def]s?\d+(-\d+)?[a-z]*(_v[1-4])?(_promo)?")
# With no p among the letters, which stands for an Arm processor.
_GENERAL_PURPOSE = re.compile(r"standard_[de]s?\d+[a-oq-z]*_v\d+")
# A size's GPU, and the first CUDA that can drive it.
_GPUS = (
    ("_gb[23]00_", "Blackwell", (12, 8)),
    ("_h[12]00_", "H100 or H200", (11, 8)),
    ("_a100_|nd96asr_v4", "A100", (11, 0)),
    ("_a10_", "A10", (11, 1)),
    ("_t4_", "T4", (10, 0)),
)
_CUDA = re.compile(r"(?:cuda(?:toolkit|-toolkit|-version)?[-_:= ]*|[+/]cu(?=\d{3}))(9|1\d)(?:\.?(\d))?")


def has_gpu(size: str | None) -> bool:
    """One that CUDA can use."""
    return (size or "").lower().startswith("standard_n") and not _NOT_NVIDIA.match((size or "").lower())


def is_restricted(size: str) -> bool:
    return bool(_RESTRICTED.fullmatch(size.lower()))


def is_general_purpose(size: str) -> bool:
    return bool(_GENERAL_PURPOSE.fullmatch(size.lower()))


def check_size(size: str | None) -> None:
    if size and _RETIRED.fullmatch(size.lower()):
        raise UsageError(
            f"Azure has retired the size {size}.",
            "Use Standard_NC4as_T4_v3 or another NCasT4_v3 size, or Standard_NC24ads_A100_v4.",
        )


def cuda_in(texts: Iterable[str]) -> tuple[int, int | None] | None:
    """The newest CUDA named in images, environments' names or packages. The minor version may be unsaid."""
    found = [(int(m[1]), int(m[2]) if m[2] else None) for text in texts for m in _CUDA.finditer(text.lower())]
    return max(found, key=lambda each: (each[0], 9 if each[1] is None else each[1]), default=None)


def check_cuda(size: str | None, texts: Iterable[str]) -> None:
    cuda = cuda_in(texts)
    for pattern, gpu, needed in _GPUS:
        if cuda and re.search(pattern, (size or "").lower()):
            major, minor = cuda
            if (major, 9 if minor is None else minor) < needed:
                raise UsageError(
                    f"The environment has CUDA {major}{'' if minor is None else f'.{minor}'}, but the {gpu} "
                    f"GPU of {size} needs {needed[0]}.{needed[1]} or newer.",
                    "Choose a newer image or environment, or another size.",
                )
            return
