"""The files in a folder or a zip that may hold pictures."""

from __future__ import annotations

import os
import posixpath
import re
import zipfile
import zlib
from pathlib import Path

from ..common.errors import InputError
from ..portable.cells.markers import MARKERS
from ..reader.parts import Source, is_part, is_single, parts_of, path_of

MAX_BYTES = 256 << 20
_IMAGE = re.compile(r"(?is).+\.(jpe?g|jfif|png|webp|tiff?|bmp|gif|p[bgp]m|hei[cf]|avif)")


def is_image(name: str) -> bool:
    return _IMAGE.fullmatch(name) is not None


def is_unnamed(cell: str) -> bool:
    return not cell.strip() or cell.strip() in MARKERS


class Files:
    """Each is known by its path below `root`, which for a single file is the folder around it."""

    def __init__(self, source: Source) -> None:
        path, parts = path_of(source), parts_of(source)
        name, file = next(iter(parts.items()))
        self.root, self.names, self._zip = file.parents[name.count("/")], list(parts), None
        if is_single(path) and path.suffix.lower() == ".zip" and zipfile.is_zipfile(path):
            self.root, self._zip = path, zipfile.ZipFile(path)
            self.names = sorted(n for n in self._zip.namelist() if not n.endswith("/") and is_part(n))
        self._members, self._real = set(self.names if self._zip else ()), Path(os.path.realpath(self.root))

    @property
    def is_zip(self) -> bool:
        return self._zip is not None

    def named_by(self, cell: str, table: str) -> str:
        """The file that a cell of that table means. It may lie outside the root, or nowhere."""
        name = posixpath.normpath(posixpath.join(posixpath.dirname(table), cell.strip().replace("\\", "/")))
        return name.replace("\0", "")

    def check_inside(self, name: str, table: str) -> None:
        """Follows links."""
        real = Path(os.path.realpath(self._real / name))
        if not real.is_relative_to(self._real):
            raise InputError(
                f"{table} has the path {name[:200]!r}, which leads outside {self.root}.",
                "Keep the table in the pictures' folder or above it, with paths that start from there.",
            )

    def has(self, name: str) -> bool:
        return name in self._members if self._zip else os.path.isfile(self.root / name)

    def stamp(self, name: str) -> tuple[int, str]:
        """Its size, and text that changes whenever it does."""
        if self._zip:
            entry = self._zip.getinfo(name)
            return entry.file_size, f"{name} {entry.file_size} {entry.CRC}"
        stat = (self.root / name).stat()
        return stat.st_size, f"{name} {stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"

    def read(self, name: str) -> bytes:
        """Raises OSError."""
        try:
            return self._zip.read(name) if self._zip else (self.root / name).read_bytes()
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise OSError(str(error)) from error
