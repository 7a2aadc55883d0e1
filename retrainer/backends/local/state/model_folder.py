"""A registered model's folder. It holds enough to register the model again if MLflow's database is lost."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from retrainer.backends.local.state.checksums import damaged_files, mend, require_whole, seal
from retrainer.backends.local.state.layout import Layout
from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import passing_over, read_or_restore
from retrainer.core.records import Lineage, VersionedRecord

# A file, since a wide table's lineage outgrows a tag.
LINEAGE_FILE = "retrainer-lineage.json"
REGISTRATION_FILE = "retrainer-registration.json"
_FOLDER_NAME = re.compile(r"(.+)-(train|sweep|ensemble|refit|release)-[0-9a-f]{16}-\d+(_\d+)?(\.after-\d+)?")
_WITHOUT_THE_VERSION = "Restore it from a backup, or delete that version in MLflow and remove its folder."


class Registration(VersionedRecord):
    """`version` is None until the registry has the model, and for a version that a person has deleted."""

    version: int | None = None
    created: datetime | None = None


@dataclass(frozen=True)
class ModelFolder:
    path: Path

    def lineage(self) -> Lineage:
        file, copy = self.path / LINEAGE_FILE, self._spare / LINEAGE_FILE
        return read_or_restore(file, copy, Lineage.model_validate_json, _WITHOUT_THE_VERSION)

    def seal(self) -> None:
        """Also keeps a second copy of the lineage, which nothing could make again."""
        seal(self._layout, self.path, but=(LINEAGE_FILE, REGISTRATION_FILE))
        self._spare.mkdir(exist_ok=True)
        write_atomically(self._spare / LINEAGE_FILE, (self.path / LINEAGE_FILE).read_text("utf-8"))

    def require_files(self) -> None:
        """A damaged file is restored from the job that saved the model, if that still has it."""
        if damaged_files(layout := self._layout, self.path):
            savers = filter(None, ((lineage := self.lineage()).source, lineage.refitted_by))
            copies = [job / "outputs" / "model" for job in map(layout.job, savers) if job]
            mend(layout, self.path, [*copies, layout.models / lineage.source])
            require_whole(layout, self.path, _WITHOUT_THE_VERSION)

    @property
    def _layout(self) -> Layout:
        return Layout(self.path.parents[1])

    @property
    def _spare(self) -> Path:
        return self._layout.checksums_of(self.path)

    def registration(self) -> Registration | None:
        """None for a folder that was stored without one."""
        if (file := self.path / REGISTRATION_FILE).exists():
            with passing_over(file, "It is written again when the next version is registered."):
                return Registration.parse(file.read_bytes(), file)
        return None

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
    found = layout.models.glob(f"{name}-*/{LINEAGE_FILE}")
    return [ModelFolder(file.parent) for file in found if spec_name_of(file.parent) == name]


def spec_name_of(folder: Path) -> str | None:
    return found[1] if (found := _FOLDER_NAME.fullmatch(folder.name)) else None


def lost_among(strays: list[ModelFolder], latest: datetime | None) -> list[ModelFolder]:
    """Of folders that the registry lacks, those that were versions after its `latest` one, in their order."""
    once = [each for each in strays if (stored := each.registration()) is None or stored.version]
    return sorted(
        (each for each in once if latest is None or each.created() > latest), key=ModelFolder.created
    )
