"""The challengers that have asked for approval, as the workspace keeps them. No record is ever changed."""

import json
from collections.abc import Sequence
from typing import Protocol, TypeVar

from retrainer.core.errors import RetrainerError, UsageError
from retrainer.core.records import Approval, Candidate

T = TypeVar("T", Approval, Candidate)

FORMAT = 1
_ASKED, _DECIDED = ".asked.json", ".decided.json"


class Approvals(Protocol):
    def files(self, name: str) -> dict[str, bytes]:
        """Each file of this model's, by its name."""

    def create(self, name: str, file: str, text: str) -> None:
        """Does nothing if the file exists. Of racing processes, exactly one writes it."""


def candidates(store: Approvals, name: str) -> list[Candidate]:
    """Oldest first."""
    files, found = store.files(name), []
    for file in (each for each in files if each.endswith(_ASKED)):
        decided = file.removesuffix(_ASKED) + _DECIDED
        decision = _parsed(Approval, decided, files[decided]) if decided in files else None
        found.append(_parsed(Candidate, file, files[file]).model_copy(update={"decision": decision}))
    return sorted(found, key=lambda each: (each.number, each.asked))


def waiting_among(found: Sequence[Candidate]) -> Candidate | None:
    """Only the newest can wait: it has taken the place of those before it."""
    return found[-1] if found and not (found[-1].decision or found[-1].withdrawn) else None


def record_candidate(store: Approvals, name: str, candidate: Candidate) -> Candidate:
    """Returns it as it is stored, which is as an earlier run left it if one did."""
    store.create(name, candidate.key + _ASKED, candidate.model_dump_json())
    return _stored(store, name, candidate)


def record_decision(store: Approvals, name: str, candidate: Candidate, decision: Approval) -> Approval:
    """Returns the decision that stands, which is the first."""
    store.create(name, candidate.key + _DECIDED, decision.model_dump_json())
    stands = _stored(store, name, candidate).decision
    assert stands is not None
    return stands


def _stored(store: Approvals, name: str, candidate: Candidate) -> Candidate:
    return next(each for each in candidates(store, name) if each.key == candidate.key)


def _parsed(kind: type[T], file: str, content: bytes) -> T:
    try:
        if (found := json.loads(content)["format"]) > FORMAT:
            raise UsageError(
                f"{file} has format {found}, and this release reads up to {FORMAT}.", "Upgrade retrainer."
            )
        return kind.model_validate_json(content)
    except (ValueError, KeyError, TypeError):
        raise RetrainerError(
            f"The file {file} among the approvals is damaged.", "Restore it, or delete it."
        ) from None
