"""Records what a finished folder holds, so that a file that is later cut short or lost is never used.

A folder with no record is taken to be whole.
"""

import shutil
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.packing import is_packed, lists_under, unpack
from retrainer.core.base.atomic_files import files_under, publish, replacing, write_atomically
from retrainer.core.base.damage import FROM_A_BACKUP, damaged, note_once, passing_over
from retrainer.core.base.hashing import file_digest
from retrainer.core.records import VersionedRecord


class _Checksum(NamedTuple):
    size: int
    modified_ns: int
    sha256: str

    def matches(self, file: Path) -> bool:
        """As in Git, a file whose size and time are unchanged is not read."""
        if not file.is_file() or (now := file.stat()).st_size != self.size:
            return False
        return now.st_mtime_ns == self.modified_ns or file_digest(file) == self.sha256


class _Checksums(VersionedRecord):
    files: dict[str, _Checksum]


def seal(layout: Layout, folder: Path, *, but: Collection[str] = ()) -> None:
    files = {
        name: _Checksum(file.stat().st_size, file.stat().st_mtime_ns, file_digest(file))
        for name, file in files_under(folder).items()
        # JSON cannot hold a name that is not UTF-8.
        if name not in but and file.suffix != ".pyc" and name.isprintable()
    }
    (record := _record_of(layout, folder)).parent.mkdir(parents=True, exist_ok=True)
    write_atomically(record, _Checksums(files=files).model_dump_json())


def unseal(layout: Layout, folder: Path) -> None:
    """For a folder that is removed on purpose, with all below it."""
    _record_of(layout, folder).unlink(missing_ok=True)
    shutil.rmtree(layout.checksums_of(folder), ignore_errors=True)
    shutil.rmtree(lists_under(layout, folder), ignore_errors=True)


def damaged_files(layout: Layout, folder: Path) -> list[Path]:
    """A file that is packed is checked as it is unpacked."""
    recorded = _recorded(layout, folder).items()
    return [file for file, checksum in recorded if not (checksum.matches(file) or is_packed(layout, file))]


def is_whole(layout: Layout, folder: Path) -> bool:
    return folder.exists() and not damaged_files(layout, folder)


def require_whole(layout: Layout, folder: Path, remedy: str = FROM_A_BACKUP) -> None:
    for file in damaged_files(layout, folder):
        raise damaged(file, remedy)


def store(layout: Layout, staged: Path, final: Path) -> None:
    """Moves a finished folder into place. If it is there already, its damaged files are replaced."""
    if not publish(staged, final):
        for file in files_under(staged).values():
            # Quicker than unpacking it, and a damaged chunk then does no harm.
            if is_packed(layout, own := final / file.relative_to(staged)):
                with replacing(own) as draft:
                    shutil.copy2(file, draft)
        unpack(layout, final)
        if not (broken := damaged_files(layout, final)):
            return
        for file in broken:
            if (fresh := staged / file.relative_to(final)).exists():
                _replace(file, fresh, "It has been made again.")
            else:
                # The same bytes may have come under another name.
                shutil.copytree(staged, final, dirs_exist_ok=True, copy_function=_add)
                note_once(damaged(file, "It has been made again.").summary)
                file.unlink(missing_ok=True)
    seal(layout, final)


def mend(layout: Layout, folder: Path, copies: Iterable[Path]) -> None:
    """Replaces each damaged file for which one of these folders has the very bytes that were recorded."""
    recorded = _recorded(layout, folder)
    for copy in copies:
        for file in damaged_files(layout, folder):
            if recorded[file].matches(spare := copy / file.relative_to(folder)):
                kept = (
                    f" What it held is in {shutil.copy(file, layout.aside(file))}." if file.is_file() else ""
                )
                _replace(file, spare, f"It has been restored from an exact copy.{kept}")


def _replace(file: Path, source: Path, outcome: str) -> None:
    said = damaged(file, outcome).summary
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft:
        shutil.copy2(source, draft)
    note_once(said)


def _add(source: str, destination: str) -> None:
    if not Path(destination).exists():
        shutil.copy2(source, destination)


def _record_of(layout: Layout, folder: Path) -> Path:
    return Path(f"{layout.checksums_of(folder)}.json")


def _recorded(layout: Layout, folder: Path) -> dict[Path, _Checksum]:
    if (record := _record_of(layout, folder)).exists():
        with passing_over(record, f"So {folder.name} is not checked for damage. You can delete the file."):
            found = _Checksums.parse(record.read_bytes(), record)
            return {folder / name: checksum for name, checksum in found.files.items()}
    return {}
