"""Reads the packages that a spec's environment declares."""

import re
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidWheelFilename, canonicalize_name, parse_wheel_filename

from retrainer.core.code.snapshot import folder_code
from retrainer.core.errors import UsageError
from retrainer.core.records import Environment, Packages
from retrainer.core.spec import Spec
from retrainer.core.spec.documents import parse, read_text
from retrainer.core.spec.schema import EnvironmentSection
from retrainer.programs.training.catalog.trainers import Trainer

TRAINER_PACKAGES = ("numpy", "pandas", "scikit-learn", "scipy")
# Minor versions of Python 3: for scoring a model, and for the bundled trainer.
OLDEST_PYTHON = 8
OLDEST_TRAINER_PYTHON = 10

_CONDA = re.compile(r"(?:\S+::)?([A-Za-z0-9_][\w.-]*)\s*(.*)")
_INCLUDE = re.compile(r"(?:-r\s*|--requirement[\s=]+)(?:file:)?(.+)")
_FIND_LINKS = re.compile(r"(?:-f\s*|--find-links[\s=]+)(.+)")
_OPTIONS = ("-i", "--index-url", "--extra-index-url", "--no-index", "--no-binary", "--only-binary", "--pre")
# A login in a URL, or a token in its path or query. Git's fixed user and a ${VARIABLE} are neither.
_CREDENTIALS = re.compile(
    r"://(?!git@)(?![^/@\s]*\$\{\w+\}@)[^/@\s]+@|://\S+/t/(?!\$\{)[^/\s]+/"
    r"|(?i:[?&][\w-]*(sig|signature|token|key|secret|password)=)(?!\$\{)"
)


def packages_for(spec: Spec, framework: Sequence[str] = ()) -> Packages:
    """`framework` is what the workspace installs for the bundled trainer, unless the spec names a build."""
    return packages_of(spec.environment, spec.file.parent, spec.train.bundled_trainer, framework)


def with_pillow(packages: Packages, spec: Spec) -> Packages:
    """For a script that takes pictures. The jobs that judge its model open them in its environment."""
    if spec.train.bundled or not spec.train.takes_images:
        return packages
    named = {*map(pip_name, packages.pip), *(conda_parts(line)[0] for line in packages.conda)}
    support = (*packages.support, *(name for name in ("pi-heif", "pillow") if name not in named))
    return packages.model_copy(update={"support": support})


def with_catboost(packages: Packages, spec: Spec, requirement: str = "catboost") -> Packages:
    """For the default environment, if the spec may fit it.

    As support, so that a champion from before a spec needed it keeps its recipe.
    """
    trainer, is_named = spec.train.bundled_trainer, spec.train.inputs.get("model") == "catboost"
    may_fit = trainer and not trainer.iterative and (is_named or (spec.sweep and spec.sweep.is_auto))
    if not (may_fit and spec.environment.is_default):
        return packages
    return packages.model_copy(update={"support": (*packages.support, requirement)})


def packages_of(
    section: EnvironmentSection, folder: Path, trainer: Trainer | None = None, framework: Sequence[str] = ()
) -> Packages:
    conda: list[str] = []
    channels: list[str] = []
    pip: list[str] = []
    if isinstance(section.conda_file, Path):
        document = parse(_read(section.conda_file), section.conda_file.name)
        conda, channels, pip = _conda_document(document, section.conda_file.parent)
    elif section.conda_file is not None:
        conda, channels, pip = _conda_document(section.conda_file, folder)
    if isinstance(section.pip_requirements, Path):
        pip += _pip_file(section.pip_requirements, ())
    elif section.pip_requirements is not None:
        pip += _pip_lines(list(section.pip_requirements), folder, ())
    if any(_CREDENTIALS.search(line) for line in (*conda, *channels, *pip)):
        raise UsageError(
            "A package URL holds a login or a token, which would be stored with the model.",
            "Write ${NAME} in its place, and set that environment variable.",
        )

    python = next((conda_parts(line)[1] for line in conda if conda_parts(line)[0] == "python"), "")
    _check_python(python, OLDEST_TRAINER_PYTHON if trainer else OLDEST_PYTHON)
    conda = [line for line in conda if conda_parts(line)[0] not in ("python", "pip")]
    named = {conda_parts(line)[0] for line in conda} | {pip_name(line) for line in pip}
    if trainer or not section.declares_packages:
        pip += [name for name in TRAINER_PACKAGES if name not in named]
        named.update(TRAINER_PACKAGES)
    if trainer and not named & {*trainer.packages, *trainer.conda_packages}:
        pip += [line for line in framework if pip_name(line) not in named]
    given = named | set(map(pip_name, pip))
    pip += [line for line in (trainer.libraries if trainer else ()) if pip_name(line) not in given]
    support = [] if "pandas" in named else ["pandas"]
    if not named & {"mlflow", "mlflow-skinny"}:
        support.append(f"mlflow-skinny<={version('mlflow')}")
        if "scikit-learn" in named and "skops" not in named:
            # MLflow's default format for these models, which only its full package brings.
            support.append("skops")
    return Packages(
        python=python,
        conda=tuple(sorted(set(conda))),
        channels=tuple(channels),
        # Options keep their order, which sets the priority of indexes.
        pip=(*(line for line in pip if line[0] == "-"), *sorted({line for line in pip if line[0] != "-"})),
        support=tuple(support),
        local={line: folder_code(Path(line)).version for line in pip if Path(line).is_absolute()},
    )


def packages_of_model(folder: Path, trained_in: Environment) -> Packages:
    """What a model that was trained elsewhere needs here: its own requirements, at the versions it had."""
    requirements = folder / "requirements.txt"
    lines = _pip_file(requirements, ()) if requirements.is_file() else trained_in.packages.pip
    declared = {pip_name(line): line for line in trained_in.packages.pip if "==" in line}
    pip = {line if "==" in line else declared.get(pip_name(line), line) for line in lines}
    pip = {line for line in pip if pip_name(line) not in ("mlflow", "mlflow-skinny", "azureml-mlflow")}
    support = [
        f"mlflow-skinny<={version('mlflow')}",
        *([] if "pandas" in map(pip_name, pip) else [declared.get("pandas", "pandas")]),
    ]
    # A pickle may not load in another minor version of Python.
    saved_in = re.search(r"python_version: '?(\d+\.\d+)", read_text(folder / "MLmodel"))
    python = saved_in[1] if saved_in else trained_in.python
    return Packages(python=python and f"={python}", pip=tuple(sorted(pip)), support=tuple(support))


def pip_name(line: str) -> str | None:
    try:
        if line.endswith(".whl") and Path(line).is_absolute():
            return parse_wheel_filename(Path(line).name)[0]
        return canonicalize_name(Requirement(line).name)
    except (InvalidRequirement, InvalidWheelFilename):
        return None


def conda_parts(line: str) -> tuple[str, str]:
    """A conda package's name, and its version constraint as written."""
    match = _CONDA.fullmatch(line)
    if match is None:
        raise UsageError(f"{line[:40]!r} is not a conda package.", "Write it as name or name=version.")
    return match[1].lower(), match[2]


def conda_specifier(constraint: str) -> SpecifierSet | None:
    """A conda constraint in pip's terms, or None where only conda can judge it."""
    if prefix := re.fullmatch(r"=?([0-9]+(?:\.[0-9]+)*)(?:\.?\*)?", constraint):
        return SpecifierSet(f"=={prefix[1]}.*")
    try:
        return SpecifierSet(constraint)
    except InvalidSpecifier:
        return None


def _check_python(constraint: str, oldest: int) -> None:
    asked = re.fullmatch(r"=*([0-9]+)\.([0-9]+)([.*=].*)?", constraint)
    if asked and (int(asked[1]), int(asked[2])) < (3, oldest):
        raise UsageError(
            f"The environment asks for Python {asked[1]}.{asked[2]}, but this job needs 3.{oldest} or newer.",
            "Raise it in the conda file.",
        )


def _read(path: Path) -> str:
    if not path.is_file():
        raise UsageError(f"The environment's file {path} does not exist.", "Check the path.")
    return read_text(path)


def _conda_document(document: Any, folder: Path) -> tuple[list[str], list[str], list[str]]:
    shape = "List packages under dependencies, with pip's in a nested `- pip:` list."
    if not isinstance(document, dict) or not isinstance(document.get("dependencies"), list):
        raise UsageError("environment.conda_file has no list of dependencies.", shape)
    conda: list[str] = []
    pip: list[str] = []
    for entry in document["dependencies"]:
        if isinstance(entry, str):
            conda.append(entry.strip())
        elif isinstance(entry, dict) and list(entry) == ["pip"] and isinstance(entry["pip"] or [], list):
            pip += _pip_lines([str(line) for line in entry["pip"] or []], folder, ())
        else:
            raise UsageError("environment.conda_file has a dependency that is not a package.", shape)
    if "variables" in document:
        raise UsageError("A conda file's variables are not supported.", "Use train.environment_variables.")
    channels = document.get("channels") or []
    channels = channels if isinstance(channels, list) else [channels]
    return conda, [str(channel) for channel in channels if channel != "nodefaults"], pip


def _pip_file(path: Path, within: tuple[Path, ...]) -> Iterator[str]:
    if path.resolve() in within:
        raise UsageError(f"{path} includes itself.", "Remove the -r line that closes the loop.")
    lines = re.sub(r"\\\r?\n", " ", _read(path)).splitlines()
    return _pip_lines(lines, path.parent, (*within, path.resolve()))


def _pip_lines(lines: list[str], folder: Path, within: tuple[Path, ...]) -> Iterator[str]:
    """Requirements in one spelling, with included files expanded and paths made absolute."""
    for written in lines:
        line = re.sub(r"(^|\s)#.*", "", written).strip()
        if not line:
            continue
        if included := _INCLUDE.fullmatch(line):
            yield from _pip_file(folder / included[1], within)
        elif links := _FIND_LINKS.fullmatch(line):
            yield f"--find-links {links[1] if '://' in links[1] else (folder / links[1]).resolve()}"
        elif line.startswith(_OPTIONS) or "://" in line:
            yield line
        elif line[0] in "./" or line.endswith((".whl", ".tar.gz")):
            if not (folder / line).exists():
                raise UsageError(f"The requirement {folder / line} does not exist.", "Check the path.")
            yield str((folder / line).resolve())
        else:
            try:
                requirement = Requirement(line)
            except InvalidRequirement:
                raise UsageError(
                    f"{line[:60]!r} is not a pip requirement that is supported.",
                    "Write name, name==version, a path or -r FILE, without -e, -c or --hash.",
                ) from None
            requirement.name = canonicalize_name(requirement.name)
            yield str(requirement)
