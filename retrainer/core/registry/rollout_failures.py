"""Which versions could not be put into service."""

from pathlib import Path

from retrainer.core.base.damage import passing_over
from retrainer.core.records import VersionedRecord
from retrainer.core.workspace.store import Key, Store


class RolloutFailure(VersionedRecord):
    """`mended` once a later rollout of the same version has succeeded."""

    version: int
    cause: str
    mended: bool = False


def record_rollout_failure(store: Store, name: str, version: int, cause: str) -> None:
    store.put(_key(name, version), RolloutFailure(version=version, cause=cause).model_dump_json().encode())


def record_rollout(store: Store, name: str, version: int) -> None:
    if stored := store.get(key := _key(name, version)):
        with passing_over(Path(key.path), "The history may still say that its rollout failed."):
            store.put(
                key,
                RolloutFailure.parse(stored).model_copy(update={"mended": True}).model_dump_json().encode(),
            )


def rollout_failures(store: Store, name: str) -> dict[int, RolloutFailure]:
    found, folder = {}, Key("records", name, "rollouts")
    for file in store.list(folder):
        with passing_over(Path(file), "The history does not say that this rollout failed."):
            failure = RolloutFailure.parse(store.get(folder / file) or b"")
            found[failure.version] = failure
    return found


def _key(name: str, version: int) -> Key:
    return Key("records", name, f"rollouts/{version}.json")
