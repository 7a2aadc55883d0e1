"""Finds which of a script's modules its saved model refers to. The model is searched, and never loaded."""

import mmap
import struct
import zipfile
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from retrainer.core.code.local_imports import imported_files, named_files

# gzip, bzip2, xz, lzma, zlib, zstd and lz4, any of which may wrap a pickle.
_PACKED = (
    b"\x1f\x8b",
    b"BZh",
    b"\xfd7zXZ",
    b"]\0\0",
    b"x\x01",
    b"x^",
    b"x\x9c",
    b"x\xda",
    b"(\xb5/\xfd",
    b'\x04"M\x18',
)
_DESCRIPTIONS = (".pkl", ".json", ".py")


def needed_files(model: Path, offered: Path, loader: str) -> set[Path]:
    """Of those below `offered`, where imports start. `loader` is the module that MLflow loads it with."""
    files = {each for each in offered.rglob("*") if each.is_file()}
    modules = {each: _dotted(each.relative_to(offered)) for each in files if each.suffix == ".py"}
    words = {word for name in modules.values() for word in (name, *name.rpartition(".")[::2]) if word}
    words |= {
        name for each in files - modules.keys() for name in (each.name, each.relative_to(offered).as_posix())
    }
    sources, said, needed = list(model.rglob("*.py")), {loader}, set[Path]()
    for content in _contents(model):
        if content[:6].startswith(_PACKED):
            return files
        said |= _strings_in(content, words)
    while True:
        # `from package import module` names the two apart.
        found = {
            each for each, name in modules.items() if name in said or {*name.rpartition(".")[::2]} <= said
        }
        found |= {
            each
            for each in files - modules.keys()
            if {each.name, each.relative_to(offered).as_posix()} & said
        }
        code = [*sources, *((found | needed) & modules.keys())]
        found |= imported_files(code, [offered], files.__contains__).keys()
        found |= {each for module in code for each in named_files(module, files.__contains__)}
        found |= {folder / "__init__.py" for each in found for folder in each.parents} & files
        if found <= needed:
            return needed
        needed |= found
        # As in importlib.import_module("name").
        said = said.union(*(_strings_in(each.read_bytes(), words) for each in found & modules.keys()))


def _dotted(file: Path) -> str:
    return ".".join(file.with_suffix("").parts).removesuffix(".__init__")


def holds_any(model: Path, texts: Collection[str]) -> bool:
    """Whether one of these is written in the model, as its categories are. True if that cannot be told."""
    # NumPy keeps text in UTF-32.
    wanted = [text.encode(encoding) for text in texts for encoding in ("utf-8", "utf-32-le")]
    return any(
        content[:6].startswith(_PACKED) or any(content.find(each, 0) >= 0 for each in wanted)
        for content in _contents(model)
    )


def _contents(model: Path) -> Iterator[bytes | mmap.mmap]:
    """PyTorch, Keras and skops save archives, in which the weights lie apart from the names."""
    for file in (each for each in model.rglob("*") if each.is_file() and each.stat().st_size):
        with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
            yield content
        # A pickle may hold an archive too, as that of a Keras model does.
        if zipfile.is_zipfile(file):
            with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(file) as archive:
                yield from (archive.read(name) for name in archive.namelist() if name.endswith(_DESCRIPTIONS))


def _strings_in(content: bytes | mmap.mmap, words: Collection[str]) -> set[str]:
    """Whole strings only, as pickles, JSON and Python write them. sklearn.utils does not name utils."""

    def spellings(word: bytes) -> list[bytes]:
        counted = [bytes([len(word) % 256]) + word, struct.pack("<I", len(word)) + word]
        return [*counted, b"c%b\n" % word, b'"%b"' % word, b"'%b'" % word]

    return {word for word in words if any(content.find(each, 0) >= 0 for each in spellings(word.encode()))}
