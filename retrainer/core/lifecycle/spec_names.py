"""Finds two spec files that share a name and a state folder, and so share one model."""

import os
from contextlib import suppress
from pathlib import Path

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import passing_over
from retrainer.core.base.hashing import digest
from retrainer.core.records import VersionedRecord
from retrainer.core.spec import Spec
from retrainer.core.spec.loading import load_name
from retrainer.core.workspace.state_folder import MARKER_FILE, home_beside


class _Owner(VersionedRecord):
    # From the state folder, so that a project can be moved or copied whole.
    file: Path


def name_clash(spec: Spec) -> str | None:
    """A warning if another file ran under this name first, and still has the name."""
    if (other := _other_owner(spec)) is None:
        return None
    return (
        f"The name {spec.name!r} is already taken by {other}, so the two specs share one champion, and each "
        f"can replace the other's model. Unless that is meant, give {spec.file.name} another name."
    )


def claim_name(spec: Spec) -> None:
    home = home_beside(spec.file)
    if (home / MARKER_FILE).exists() and _other_owner(spec) is None and _owner(spec) != spec.file.resolve():
        with suppress(OSError):
            _record_of(spec).parent.mkdir(exist_ok=True)
            owner = _Owner(file=Path(os.path.relpath(spec.file.resolve(), home)))
            write_atomically(_record_of(spec), owner.model_dump_json())


def _other_owner(spec: Spec) -> Path | None:
    owner = _owner(spec)
    return owner if owner and owner != spec.file.resolve() and load_name(owner) == spec.name else None


def _owner(spec: Spec) -> Path | None:
    if (record := _record_of(spec)).exists():
        with passing_over(record, "The next run writes it again."):
            return (home_beside(spec.file) / _Owner.parse(record.read_bytes(), record).file).resolve()
    return None


def _record_of(spec: Spec) -> Path:
    """The same name in two workspaces, as for a release, is two models."""
    workspace = digest([spec.workspace, spec.azure.model_dump(mode="json", exclude={"environment"})])
    return home_beside(spec.file) / "names" / f"{spec.name}-{workspace}.json"
