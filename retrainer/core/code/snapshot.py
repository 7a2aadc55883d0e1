"""Chooses and hashes the files that make up a job's code."""

import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from pathspec import GitIgnoreSpec

from retrainer import programs
from retrainer.core.base.hashing import digest, file_digest
from retrainer.core.code.feature_function import feature_files
from retrainer.core.code.pretrained import pretrained_files
from retrainer.core.errors import TransientError, UsageError
from retrainer.core.records import Code
from retrainer.core.spec import Spec
from retrainer.core.workspace.state_folder import MARKER_FILE, STATE_FOLDER
from retrainer.programs import training

BUNDLED_PACKAGE = "retrainer_training"
MAX_CODE_BYTES, MAX_DEPTH = 1 << 30, 100

# Left out whatever an ignore file says: secrets, environments, caches and earlier results.
_NEVER = GitIgnoreSpec.from_lines(
    [
        *(".env", ".env.*", ".envrc", ".venv", ".git", STATE_FOLDER, ".amlignore", ".gitignore", ".DS_Store"),
        *("__pycache__", "*.pyc", ".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache"),
        *("/outputs/", "mlruns/", "mlflow.db"),
    ]
)
_MARKS_OF_STATE = ("pyvenv.cfg", "conda-meta", MARKER_FILE)

Rules = list[tuple[Path, GitIgnoreSpec]]


def code_for(spec: Spec) -> Code:
    if spec.train.bundled:
        own = feature_files(spec) | pretrained_files(spec)
        return hash_code(bundled_code().files | own) if own else bundled_code()
    if spec.train.code is None:
        return hash_code({})
    # Editing the metric must not retrain, unless the script uses it.
    apart = [spec.metric_file] if spec.metric_file and not _uses(spec, spec.metric_file.stem) else []
    return folder_code(spec.train.code, leave_out=[*spec.not_code, *apart])


def _uses(spec: Spec, module: str) -> bool:
    """Whether the command or an import names it. Libraries have modules called `metrics` too."""
    imports = re.findall(
        r"(?m)^\s*(?:from|import)\s+(?!sklearn|keras|tensorflow|mlflow)(\S.*)", python_text(spec.train.code)
    )
    return any(re.search(rf"\b{re.escape(module)}\b", each) for each in (str(spec.train.command), *imports))


def bundled_code() -> Code:
    # In a clone the second is a link, which a walk of the first does not follow.
    roots = {BUNDLED_PACKAGE: programs.__file__, f"{BUNDLED_PACKAGE}/training": training.__file__}
    return hash_code(
        {
            f"{name}/{file.relative_to(root).as_posix()}": file
            for name, root in ((name, Path(init).parent) for name, init in roots.items())
            for file in root.rglob("*.py")
        }
    )


def folder_code(root: Path, leave_out: Collection[Path] = ()) -> Code:
    if root.is_file():
        return hash_code({root.name: root})
    unwanted = {path.resolve() for path in leave_out}
    paths = [path for path in _walk(root, root, [], set()) if _outside(path.resolve(), unwanted)]
    if sum(path.stat().st_size for path in paths) > MAX_CODE_BYTES:
        largest = max(paths, key=lambda path: path.stat().st_size)
        raise UsageError(
            f"{root} holds more than 1 GiB of code. The largest file is {largest}.",
            "List what the job does not need in an .amlignore file.",
        )
    return hash_code({path.relative_to(root).as_posix(): path for path in paths})


def python_text(root: Path | None) -> str:
    """All the Python source that a job with this code would get."""
    files = (
        []
        if root is None
        else _walk(root, root, [], set())
        if root.is_dir()
        else filter(Path.is_file, [root])
    )
    return "\n".join(path.read_text(errors="replace") for path in files if path.suffix == ".py")


def hash_code(files: Mapping[str, Path]) -> Code:
    contents = {name: [file_digest(path), bool(path.stat().st_mode & 0o100)] for name, path in files.items()}
    return Code(
        version=digest(contents),
        files=dict(sorted(files.items())),
        digests={name: digest(each)[:8] for name, each in contents.items()},
    )


def _outside(path: Path, unwanted: set[Path]) -> bool:
    return unwanted.isdisjoint((path, *path.parents))


def _walk(root: Path, folder: Path, rules: Rules, ancestors: set[Path]) -> Iterator[Path]:
    """Follows links, except those that dangle or lead back to a folder being walked."""
    if len(ancestors) > MAX_DEPTH:
        raise UsageError(
            f"{root} has folders that are nested more than {MAX_DEPTH} deep.",
            "List what the job does not need in an .amlignore file.",
        )
    ancestors = ancestors | {folder.resolve()}
    for name in (".amlignore", ".gitignore"):
        if (folder / name).is_file():
            lines = (folder / name).read_text(encoding="utf-8-sig", errors="replace").splitlines()
            try:
                rules = [*rules, (folder, GitIgnoreSpec.from_lines(lines))]
            except ValueError as error:
                raise UsageError(f"{folder / name}: {error}", "Correct that pattern.") from error
            break
    for path in sorted(folder.iterdir()):
        if _ignored(path, [*rules, (root, _NEVER)]):
            continue
        if os.path.isfile(path):
            yield path
        elif os.path.isdir(path):
            loops = any(ancestor.is_relative_to(path.resolve()) for ancestor in ancestors)
            if not loops and not any((path / mark).exists() for mark in _MARKS_OF_STATE):
                yield from _walk(root, path, rules, ancestors)


def _ignored(path: Path, rules: Rules) -> bool:
    """The last rules that speak of the path decide."""
    for base, patterns in reversed(rules):
        relative = path.relative_to(base).as_posix() + ("/" if os.path.isdir(path) else "")
        if (matched := patterns.check_file(relative).include) is not None:
            return matched
    return False


def copy_code(code: Code, folder: Path) -> None:
    for name, path in code.files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folder / name)
        (folder / name).chmod(0o755 if path.stat().st_mode & 0o100 else 0o644)
    if hash_code({name: folder / name for name in code.files}).version != code.version:
        raise TransientError("The code changed while it was being read.", "Run this again.")
