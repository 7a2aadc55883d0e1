"""A registered model's folder. It holds enough to register the model again if MLflow's database is lost."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from retrainer.backends.local.state.layout import Layout
from retrainer.core.records import Lineage, Record
from retrainer.core.system.atomic_files import write_atomically

# A file, since a wide table's lineage outgrows a tag.
LINEAGE_FILE = "retrainer-lineage.json"
REGISTRATION_FILE = "retrainer-registration.json"


class Registration(Record):
    """`version` is None until the registry has the model, and for a version that a person has deleted."""

    format: int = 1
    version: int | None = None
    created: datetime | None = None


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    def lineage(self) -> Lineage:
        return Lineage.model_validate_json((self.path / LINEAGE_FILE).read_bytes())

    def registration(self) -> Registration | None:
        """None for a folder that was stored without one."""
        file = self.path / REGISTRATION_FILE
        return Registration.model_validate_json(file.read_bytes()) if file.exists() else None

    def record(self, registration: Registration) -> None:
        if registration != self.registration():
            write_atomically(self.path / REGISTRATION_FILE, registration.model_dump_json())

    def created(self) -> datetime:
        """When it was registered. A file's own time is the last resort, since copying changes that."""
        if (stored := self.registration()) and stored.created:
            return stored.created
        if not (lineage := self.lineage()).by_hand and lineage.data.taken:
            return lineage.data.taken
        return datetime.fromtimestamp((self.path / LINEAGE_FILE).stat().st_mtime, UTC)


def model_folders(layout: Layout, name: str) -> list[ModelFolder]:
    """Those of one spec. A folder is called after the job or trial that saved its model."""
    own = re.compile(
        rf"{re.escape(name)}-(train|sweep|ensemble|refit|release)-[0-9a-f]{{16}}-\d+(_\d+)?(\.after-\d+)?"
    )
    found = layout.models.glob(f"{name}-*/{LINEAGE_FILE}")
    return [ModelFolder(file.parent) for file in found if own.fullmatch(file.parent.name)]


def lost_among(strays: list[ModelFolder], latest: datetime | None) -> list[ModelFolder]:
    """Of folders that the registry lacks, those that were versions after its `latest` one, in their order."""
    once = [each for each in strays if (stored := each.registration()) is None or stored.version]
    return sorted(
        (each for each in once if latest is None or each.created() > latest), key=ModelFolder.created
    )
