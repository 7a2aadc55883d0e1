"""Azure has no route for MLflow 3's log_model, so there autologging saves no model, and says nothing."""

import re
from contextlib import suppress
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from retrainer.core.code.dependencies import conda_parts, conda_specifier
from retrainer.core.code.snapshot import python_text
from retrainer.core.records import Packages

NEWEST_MLFLOW = "3.15.0"
# For people's scripts. The bundled trainers save their models themselves.
SCRIPT_MLFLOW = "2.22.5"
LOST_MODEL = (
    "The code logs a model through MLflow, and its environment may install MLflow 3, whose logged models "
    "Azure does not keep. Declare mlflow<3, or call save_model."
)
_NAMES = ("mlflow", "mlflow-skinny")


def logs_models(code: Path | None) -> bool:
    return re.search(r"\b(autolog|log_model)\(", python_text(code)) is not None


def _ranges(packages: Packages) -> dict[SpecifierSet, str]:
    """Each range of versions that is declared for MLflow, with the package's name."""
    found = {
        conda_specifier(constraint) or SpecifierSet(): name
        for name, constraint in map(conda_parts, packages.conda)
        if name in _NAMES
    }
    for line in packages.pip:
        with suppress(InvalidRequirement):
            if (wanted := Requirement(line)).name in _NAMES:
                found[wanted.specifier] = wanted.name
    return found


def cap_for(packages: Packages) -> list[str]:
    """Holds a declared MLflow at 2, if its range allows both that and 3."""
    ranges = _ranges(packages)
    if all(SCRIPT_MLFLOW in each for each in ranges) and any(NEWEST_MLFLOW in each for each in ranges):
        return sorted({f"{name}<={SCRIPT_MLFLOW}" for name in ranges.values()})
    return []


def loses_models(packages: Packages) -> bool:
    """Whether what is declared leaves only MLflow 3."""
    return any(
        SCRIPT_MLFLOW not in each and (NEWEST_MLFLOW in each or re.search(r"=\s*3\b", str(each)))
        for each in _ranges(packages)
    )
