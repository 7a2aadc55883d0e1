"""Keeps what a run's checks found, so that an unchanged rerun need not import pandas or scikit-learn.

Nothing depends on the file: one that is missing, damaged or from another release is passed over.
"""

import json
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.hashing import digest
from retrainer.core.code.snapshot import bundled_code
from retrainer.core.spec import Spec
from retrainer.core.workspace.state_folder import home_beside

_MOST = 20
# By file, then by question, the latest last.
_found: dict[Path, dict[str, Any]] = {}


def cached_check(spec: Spec, question: object, work_out: Callable[[], Any]) -> Any:
    """`question` holds all that the answer depends on, beside our own code. Both must suit JSON."""
    answer = recall(spec, question, ...)
    return remember(spec, question, work_out() if answer is ... else answer)


def recall(spec: Spec, question: object, default: object = None) -> Any:
    return _answers(spec).get(digest([_release(), question]), default)


def remember(spec: Spec, question: object, answer: object) -> Any:
    """Returns the answer as it will be recalled."""
    answers, key = _answers(spec), digest([_release(), question])
    answers.pop(key, None)
    return answers.setdefault(key, json.loads(json.dumps(answer)))


def _answers(spec: Spec) -> dict[str, Any]:
    if (file := _file(spec)) not in _found:
        _found[file] = _stored(file)
    return _found[file]


def save_cache(spec: Spec) -> None:
    """Only a run calls this, since `plan` changes nothing."""
    file = _file(spec)
    _found[file] = latest = dict(list(_found.get(file, {}).items())[-_MOST:])
    if latest != _stored(file) and file.parents[1].exists():
        with suppress(OSError):
            file.parent.mkdir(exist_ok=True)
            write_atomically(file, json.dumps(latest))


def _file(spec: Spec) -> Path:
    return home_beside(spec.file) / "checks" / f"{spec.name}.json"


def _stored(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


@cache
def _release() -> list[str]:
    return [bundled_code().version, version("scikit-learn")]
