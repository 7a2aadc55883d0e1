"""A fingerprint names work, and an attempt names a job."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from retrainer.core.base.hashing import digest
from retrainer.core.records import JobRequest
from retrainer.programs.common.errors import listed

# Jobs are found by name, so a change to the hash or the parts would have users pay for them again.
SCHEME = 1

_SUBJECTS = {
    "revisions": "the pretrained model",
    "data": "the data",
    "preparation": "how the data is read or split",
    "code": "the code",
    "command": "the command",
    "trainer": "the trainer",
    "task": "the task",
    "sweep": "the sweep",
    "features": "the feature function",
    "objective": "the metric, the costs or the threshold",
}
_KINDS = {"inputs": "input", "packages": "package", "variables": "environment variable", "steps": "step"}


def work_name(pipeline: str, step: str, parts: Mapping[str, Any]) -> str:
    return f"{pipeline}-{step}-{digest([SCHEME, parts])}"


def job_name(request: JobRequest, attempt: int) -> str:
    return f"{work_name(request.pipeline, request.step, request.parts)}-{attempt}"


def differences(before: Mapping[str, Any], after: Mapping[str, Any], files: Sequence[str] = ()) -> list[str]:
    """What changed between two fingerprints' parts, in words. `files` are the code files that differ."""
    found = []
    for key in dict.fromkeys([*after, *before]):
        # As JSON, since 1, 1.0 and true are different inputs.
        old, new = (
            json.dumps(side[key], sort_keys=True) if key in side else None for side in (before, after)
        )
        if old == new:
            continue
        kind, _, name = key.partition(".")
        subject = f"{_KINDS[kind]} {name}" if kind in _KINDS else _SUBJECTS.get(key, key)
        if key == "code" and files:
            found.append(f"{subject} changed ({listed(files, 3)})")
        elif key in _SUBJECTS or kind == "variables" or (kind == "steps" and old and new):
            found.append(f"{subject} changed")
        elif old is None and kind == "steps":
            found.append(f"{subject} was added")
        elif old is None:
            found.append(f"{subject} was set to {new}")
        elif new is None:
            found.append(f"{subject} was removed")
        else:
            found.append(f"{subject} changed from {old} to {new}")
    return found
