"""The packages that a job gets here, also where it names an image or an environment that only Azure has."""

import re
from pathlib import Path

from retrainer.backends.local.compute import this_machine
from retrainer.backends.local.envs.framework_wheels import build_here
from retrainer.core.code.dependencies import TRAINER_PACKAGES, packages_of, with_catboost, with_pillow
from retrainer.core.code.snapshot import python_text
from retrainer.core.jobs.kinds.train import uses_gpu
from retrainer.core.records import Packages
from retrainer.core.spec import Spec
from retrainer.core.spec.schema import Build, EnvironmentSection
from retrainer.programs.training.catalog.trainers import TRAINERS

# What Microsoft's definition of each pins, as far as a script is likely to import it.
_CURATED = {
    "sklearn-1.5": (
        "python=3.10",
        *("joblib~=1.2.0", "matplotlib~=3.5.0", "numpy~=1.22.0"),
        *("pandas~=1.5.3", "scikit-learn~=1.5.0", "scipy~=1.10.0"),
    )
}
# Curated environments hold these too. Each is large or slow to install, so the code must import it.
_COMPANIONS = (
    "deepspeed",
    "lightgbm",
    "seaborn",
    "tensorboard",
    "torchaudio",
    "torchvision",
    "tqdm",
    "transformers",
)


def packages_here(spec: Spec) -> Packages:
    trainer = spec.train.bundled_trainer
    gpu = uses_gpu(spec, this_machine(spec.compute))
    section = substitute(spec.environment, spec.train.code, gpu=gpu)[0]
    framework = build_here(trainer, gpu=gpu) if trainer else ()
    return with_pillow(with_catboost(packages_of(section, spec.file.parent, trainer, framework), spec), spec)


def notice_for(spec: Spec) -> str | None:
    return substitute(spec.environment, spec.train.code, gpu=uses_gpu(spec, this_machine(spec.compute)))[1]


def substitute(
    section: EnvironmentSection, code: Path | None, *, gpu: bool
) -> tuple[EnvironmentSection, str | None]:
    """An environment that can exist here, and a notice if it is not the one that was asked for."""
    if section.declares_packages or section.is_default:
        unused = "environment.image is not used locally: the packages are installed on this machine."
        return section, unused if section.image else None
    if section.build:
        named, words = f"The Docker build in {section.build.path}", _dockerfile(section.build)
        if found := _listed_in(section.build, words):
            key = "pip_requirements" if found.suffix == ".txt" else "conda_file"
            notice = f"{named} cannot run locally, so the job gets only the packages in its {found.name}."
            return EnvironmentSection().model_copy(update={key: found}), notice
    else:
        words = str(section.reference or section.image)
        named = f"The {'environment' if section.reference else 'image'} {words}"
    if known := next((each for name, each in _CURATED.items() if name in str(section.reference)), None):
        python, *pins = known
        listed = [*pins, *sorted(_imported_by(code))]
        notice = (
            f"{named} cannot run locally, so the job gets its {python}, with MLflow and {', '.join(listed)}."
        )
        return EnvironmentSection(conda_file={"dependencies": [python, {"pip": listed}]}), notice
    wanted = [*TRAINER_PACKAGES, "matplotlib", *(["lightgbm"] if "lightgbm" in words.lower() else [])]
    for trainer in TRAINERS.values():
        if trainer.image_pattern and re.search(trainer.image_pattern, words, re.IGNORECASE):
            wanted += build_here(trainer, gpu=gpu)
    wanted = sorted({*wanted, *_imported_by(code)})
    notice = (
        f"{named} cannot run locally, so the job gets this Python with MLflow and {', '.join(wanted)}. "
        "Their versions may differ from Azure's. To choose them, give the environment a conda_file."
    )
    return EnvironmentSection(pip_requirements=tuple(wanted)), notice


def _dockerfile(build: Build) -> str:
    path = build.path / build.dockerfile_path
    return re.sub(r"(?m)^\s*#.*", "", path.read_text(errors="replace")) if path.is_file() else ""


def _listed_in(build: Build, dockerfile: str) -> Path | None:
    """The requirements or conda file that a Dockerfile installs."""
    names = re.findall(r"(?:-r|--requirement|-f|--file)[ =]+(\S+\.(?:txt|ya?ml))", dockerfile)
    return next((path for name in names for path in sorted(build.path.rglob(Path(name).name))), None)


def _imported_by(code: Path | None) -> set[str]:
    return set(re.findall(r"(?m)^(?:import|from) (\w+)", python_text(code))).intersection(_COMPANIONS)
