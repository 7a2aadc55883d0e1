"""Finds the modules of the user's own that some Python files import. The files are read, and never run."""

import ast
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

_MOST_RESOURCE_BYTES = 50 << 20


def imported_files(
    entries: Iterable[Path], roots: Sequence[Path], allowed: Callable[[Path], bool]
) -> dict[Path, Path]:
    """Each file, with the one of `roots` from which it is imported. Imports inside functions count too."""
    found: dict[Path, Path] = {}
    waiting = list(entries)
    while waiting:
        file = waiting.pop()
        for level, dotted in _imports(file):
            if level:
                bases = list(file.parents)[level - 1 : level]
            else:
                bases = [] if dotted.partition(".")[0] in sys.stdlib_module_names else list(roots)
            base, modules = next(
                ((each, some) for each in bases if (some := _modules(each, dotted))), (None, [])
            )
            if level:
                above = (each for each in roots if base and base != each and base.is_relative_to(each))
                base = found.get(file) if base and found.get(file) in base.parents else next(above, base)
                modules += [init for init in [file.with_name("__init__.py")] if init.is_file()]
            for module in modules:
                if base and module not in found and module.is_relative_to(base) and allowed(module):
                    found[module] = base
                    waiting.append(module)
    return found


def named_files(module: Path, allowed: Callable[[Path], bool]) -> Iterator[Path]:
    """The files at or below a module's folder that a string in it names, such as a lookup table."""
    strings = (node.value for node in ast.walk(_parsed(module)) if isinstance(node, ast.Constant))
    names = {Path(each.lstrip("/")) for each in strings if isinstance(each, str) and 0 < len(each) < 200}
    names = {name for name in names if name.parts and not any(part.startswith(".") for part in name.parts)}
    # A path may be put together from several strings.
    folders = [module.parent]
    for folder in folders:
        for path in sorted(folder / name for name in names):
            if os.path.isdir(path) and not path.is_symlink():
                folders += [] if path in folders else [path]
            elif os.path.isfile(path) and allowed(path) and path.stat().st_size <= _MOST_RESOURCE_BYTES:
                yield path


def calls_in(module: Path) -> list[str]:
    return [ast.unparse(node) for node in ast.walk(_parsed(module)) if isinstance(node, ast.Call)]


def reads_the_clock(module: Path) -> bool:
    return any(
        re.search(r"(\b(now|utcnow|today|time\.time)\(.*|\('(now|today)'.*)\)$", each)
        for each in calls_in(module)
    )


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    """Each with its number of leading dots. What is imported from a package may be a module too."""
    for node in ast.walk(_parsed(file)):
        if isinstance(node, ast.Import):
            yield from ((0, each.name) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, f"{node.module or ''}.{each.name}".lstrip(".")) for each in node.names)


def _modules(base: Path, dotted: str) -> list[Path]:
    """The files that importing a.b.c from that folder would run."""
    files = []
    for name in dotted.split("."):
        files += [each for each in (base / name / "__init__.py", base / f"{name}.py") if each.is_file()][:1]
        base /= name
    return files


def _parsed(file: Path) -> ast.AST:
    """A file that is not valid Python says so itself, when it is run."""
    try:
        return ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return ast.Module([], [])
