"""Keeps the data of older versions as compressed chunks, which all versions share.

Chunks are cut where the content says, so a file that has grown or been edited adds only the chunks that
differ. A packed file has a list of its chunks in its place, and is written again when it is needed.
"""

import hashlib
import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from retrainer.backends.local.state.layout import Layout
from retrainer.core.base.atomic_files import replacing, write_atomically
from retrainer.core.base.damage import damaged, reading
from retrainer.core.errors import DamagedFileError
from retrainer.core.records import VersionedRecord

# A smaller file would hardly shrink.
LEAST_BYTES = 64 << 10
_SMALL_CHUNK, _LARGE_CHUNK, _LARGE_FILE = 16 << 10, 512 << 10, 32 << 20
_SUFFIX = ".chunks"


class _Packed(VersionedRecord):
    chunks: list[str]
    mode: int
    modified_ns: int


def is_packed(layout: Layout, file: Path) -> bool:
    """And none of its chunks is known to be lost."""
    with suppress(DamagedFileError):
        if not file.exists() and (listing := _list_of(layout, file)).exists():
            return all(_chunk(layout, name).exists() for name in _read(listing).chunks)
    return False


def pack(layout: Layout, file: Path) -> int:
    """Returns the bytes that it has added. The file goes last, once every chunk has been read back."""
    from pyfastcdc import FastCDC

    stat, names, added = file.stat(), [], 0
    with file.open("rb") as opened:
        for chunk in FastCDC(_LARGE_CHUNK if stat.st_size > _LARGE_FILE else _SMALL_CHUNK).cut_stream(opened):
            names.append(name := hashlib.sha256(chunk.data).hexdigest())
            if _content(layout, name) is None:
                _chunk(layout, name).parent.mkdir(parents=True, exist_ok=True)
                with replacing(_chunk(layout, name)) as draft:
                    added += draft.write_bytes(zlib.compress(chunk.data, 1))
                if _content(layout, name) is None:
                    raise damaged(_chunk(layout, name))
    (listing := _list_of(layout, file)).parent.mkdir(parents=True, exist_ok=True)
    packed = _Packed(chunks=names, mode=stat.st_mode & 0o777, modified_ns=stat.st_mtime_ns)
    write_atomically(listing, packed.model_dump_json())
    file.unlink()
    return added


def unpack(layout: Layout, path: Path) -> None:
    """Writes again each packed file that is `path` or below it. Does nothing for any other path.

    A file with a damaged chunk stays missing, so that its folder's checksums have it mended or named.
    """
    if not (path.is_relative_to(layout.data) or path.is_relative_to(layout.datasets)):
        return
    below = lists_under(layout, path).rglob(f"*{_SUFFIX}")
    for listing in (each for each in (_list_of(layout, path), *below) if each.is_file()):
        if not (file := _file_of(layout, listing)).exists():
            with suppress(DamagedFileError):
                _write(layout, _read(listing), file)


def _write(layout: Layout, packed: _Packed, file: Path) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    with replacing(file) as draft:
        with draft.open("wb") as opened:
            for name in packed.chunks:
                if (content := _content(layout, name)) is None:
                    _chunk(layout, name).unlink(missing_ok=True)
                    raise damaged(_chunk(layout, name))
                opened.write(content)
        draft.chmod(packed.mode)
        os.utime(draft, ns=(packed.modified_ns, packed.modified_ns))


def lists_under(layout: Layout, folder: Path) -> Path:
    return layout.packed / folder.relative_to(layout.home)


def unused_chunks(layout: Layout) -> Iterator[Path]:
    """Raises DamagedFileError if a list cannot be read, since any chunk might be in it."""
    folders = (lists_under(layout, each) for each in (layout.data, layout.datasets))
    used = {name for each in folders for file in each.rglob(f"*{_SUFFIX}") for name in _read(file).chunks}
    return (each for each in layout.packed.glob("chunks/*/*") if each.name not in used)


def _read(listing: Path) -> _Packed:
    with reading(listing):
        return _Packed.parse(listing.read_bytes(), listing)


def _content(layout: Layout, name: str) -> bytes | None:
    """None if the chunk is missing or damaged."""
    try:
        content = zlib.decompress(_chunk(layout, name).read_bytes())
    except (FileNotFoundError, zlib.error):
        return None
    return content if hashlib.sha256(content).hexdigest() == name else None


def _chunk(layout: Layout, name: str) -> Path:
    return layout.packed / "chunks" / name[:2] / name


def _list_of(layout: Layout, file: Path) -> Path:
    return Path(f"{lists_under(layout, file)}{_SUFFIX}")


def _file_of(layout: Layout, listing: Path) -> Path:
    return layout.home / str(listing.relative_to(layout.packed)).removesuffix(_SUFFIX)
