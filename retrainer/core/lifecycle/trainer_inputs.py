"""Checks a bundled trainer's inputs before anything is paid for, and without loading a framework."""

from typing import Any

from retrainer.core.data.cache import cached_check
from retrainer.core.errors import UsageError
from retrainer.core.records import Dataset
from retrainer.core.spec import Spec
from retrainer.core.spec.distributions import quantile
from retrainer.core.spec.sections.sweep import Distribution
from retrainer.programs.common.errors import listed
from retrainer.programs.dataset.column_roles import find_column
from retrainer.programs.training.catalog.candidates import typed, unpack_inputs
from retrainer.programs.training.catalog.hyperparameters import (
    AUTO,
    CONSTRAINTS,
    PLAIN_MODEL,
    SKLEARN,
    cannot_obey,
    obeys_constraints,
    settings_from,
    why_unconstrained,
)
from retrainer.programs.training.catalog.trainers import Trainer, not_taken
from retrainer.programs.training.fit.cli_args import check_names


def check_inputs(spec: Spec) -> None:
    trainer, names = spec.train.bundled_trainer, _names(spec)
    if trainer is None:
        return
    given = [*names, *spec.unsearched]
    cached_check(spec, ["inputs", trainer.name, given], lambda: check_names(trainer, given))
    if trainer.iterative:
        settings_from(trainer.inputs, _values(spec))
        for name, space in spec.sweep.search_space.items() if spec.sweep else ():
            _check_space(trainer, name, space)
    elif names:
        cached_check(spec, ["models", _models(spec)], lambda: _check_models(spec))


def check_inputs_for(spec: Spec, task: str) -> list[str]:
    """What depends on the task. Returns warnings."""
    trainer, names, warnings = spec.train.bundled_trainer, _names(spec), []
    if trainer is None:
        return []
    if spec.unsearched:
        so = "the sweep leaves that out" if spec.sweep else "there is no sweep"
        warnings.append(f"The {trainer.title} trainer does not take {listed(spec.unsearched)}, so {so}.")
    if spec.undistributed:
        warnings.append(f"The {trainer.title} trainer runs as one process, so it gets one node.")
    if others := not_taken(trainer, spec.train.inputs):
        warnings.append(f"The {trainer.title} trainer ignores the inputs {listed(others)}.")
    if not trainer.iterative and (own := [name for name in names if name not in others]):
        searched = sorted(spec.sweep.search_space) if spec.sweep else []
        asked = [task, own, searched, repr(_values(spec)), _models(spec), spec.environment.is_default]
        warnings += cached_check(spec, ["family", asked], lambda: _check_family(spec, task, own))
    return warnings


def check_constraints(spec: Spec, data: Dataset) -> None:
    """For a bundled trainer with no feature function, whose columns are the data's."""
    trainer, inputs = spec.train.bundled_trainer, _values(spec)
    if not (trainer and settings_from(SKLEARN, inputs)[CONSTRAINTS]):
        return
    for model in () if trainer.iterative else _models(spec):
        if model not in (AUTO, "blend") and not obeys_constraints(inputs | {"model": model}):
            raise cannot_obey(model)
    columns = data.profile.columns if data.profile else {}
    for given in unpack_inputs(inputs[CONSTRAINTS]) if columns else ():
        name = find_column(given, [each for each in data.features if each not in data.unused], CONSTRAINTS)
        if problem := why_unconstrained(name, columns[name].type == "number", len(data.labels)):
            raise problem


def _check_space(trainer: Trainer, name: str, space: Distribution) -> None:
    for value in space.values or ():
        settings_from(trainer.inputs, {name: typed(str(value))})
    fractions = not (space.values or space.upper or (space.q and space.q.is_integer()))
    if fractions and not trainer.inputs[name].accepts(0.5):
        raise UsageError(
            f"The sweep draws fractions for {name}, which must be {trainer.inputs[name].expected}.",
            "Use choice, or a distribution with a whole q.",
        )
    # Just inside the bounds, which may themselves be out of range. A normal distribution has none.
    for share in () if space.values else (0.5,) if "normal" in space.type else (1e-6, 1 - 1e-6):
        if not trainer.inputs[name].accepts(value := quantile(space, share)):
            raise UsageError(
                f"The sweep draws values such as {value:.3g} for {name}, "
                f"which must be {trainer.inputs[name].expected}.",
                "Change its bounds. Those of a log distribution are natural logarithms.",
            )


def _check_models(spec: Spec) -> None:
    from retrainer.programs.training.fit.sklearn_estimators import check_models

    check_models(_models(spec))


def _check_family(spec: Spec, task: str, names: list[str]) -> list[str]:
    from retrainer.programs.training.fit.sklearn_estimators import check_values, unused_inputs

    # A declared environment may hold a scikit-learn that takes other values.
    if spec.environment.is_default:
        check_values(task, _values(spec))
    unused = unused_inputs(_models(spec), task, names)
    if idle := [name for name in unused if spec.sweep and name in spec.sweep.search_space]:
        raise UsageError(
            f"Searching {listed(idle)} would change nothing: the chosen model does not take it.",
            "Remove it from sweep.search_space, or change train.inputs.model.",
        )
    return [f"The chosen model ignores the inputs {listed(unused)}."] if unused else []


def _values(spec: Spec) -> dict[str, Any]:
    """As the job will read them from its command."""
    return {name: typed(str(value)) for name, value in spec.train.inputs.items()}


def _names(spec: Spec) -> list[str]:
    return [*spec.train.inputs, *(spec.sweep.search_space if spec.sweep else ())]


def _models(spec: Spec) -> list[object]:
    searched = spec.sweep.search_space.get("model") if spec.sweep else None
    return [spec.train.inputs.get("model", PLAIN_MODEL), *((searched.values or ()) if searched else ())]
