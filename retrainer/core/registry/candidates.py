"""The challengers that have asked for approval, as the workspace keeps them. No record is ever changed."""

from collections.abc import Sequence
from typing import TypeVar

from retrainer.core.base.damage import reading
from retrainer.core.records import Approval, Candidate
from retrainer.core.workspace.store import Key, Store

T = TypeVar("T", Approval, Candidate)

_ASKED, _DECIDED = ".asked.json", ".decided.json"


def candidates(store: Store, name: str) -> list[Candidate]:
    """Oldest first."""
    folder, found = Key("approvals", name), []
    files = store.list(folder)
    for file in (each for each in files if each.endswith(_ASKED)):
        decided = file.removesuffix(_ASKED) + _DECIDED
        decision = _read(store, Approval, folder / decided) if decided in files else None
        found.append(_read(store, Candidate, folder / file).model_copy(update={"decision": decision}))
    return sorted(found, key=lambda each: (each.number, each.asked))


def waiting_among(found: Sequence[Candidate]) -> Candidate | None:
    """Only the newest can wait: it has taken the place of those before it."""
    return found[-1] if found and not (found[-1].decision or found[-1].withdrawn) else None


def record_candidate(store: Store, name: str, candidate: Candidate) -> Candidate:
    """Returns it as it is stored, which is as an earlier run left it if one did."""
    store.create(Key("approvals", name, candidate.key + _ASKED), candidate.model_dump_json().encode())
    return _stored(store, name, candidate)


def record_decision(store: Store, name: str, candidate: Candidate, decision: Approval) -> Approval:
    """Returns the decision that stands, which is the first."""
    store.create(Key("approvals", name, candidate.key + _DECIDED), decision.model_dump_json().encode())
    stands = _stored(store, name, candidate).decision
    assert stands is not None
    return stands


def _stored(store: Store, name: str, candidate: Candidate) -> Candidate:
    return next(each for each in candidates(store, name) if each.key == candidate.key)


def _read(store: Store, kind: type[T], key: Key) -> T:
    with reading(f"The file {key.path} among the approvals", "Restore it, or delete it."):
        return kind.parse(store.get(key) or b"", key.path)
