"""Keeps a retrain from bringing back the model that a person rolled back from.

Models are compared by their recipe: the code, inputs and packages as the spec declares them. What retrainer
itself supplies is no part of a recipe, so a rollback outlasts an upgrade.
"""

from collections.abc import Sequence

from retrainer.core.jobs.dependencies import pip_name
from retrainer.core.records import Environment, Lineage, ModelVersion, Packages
from retrainer.core.workspace import Jobs

# Data counts as other data once its row count differs by this share.
_OTHER_DATA = 0.1


def undoes_rollback(
    challenger: Lineage, versions: Sequence[ModelVersion], *, default_environment: bool = False
) -> ModelVersion | None:
    """The version that a person rolled back from, if the challenger is much the same model again.

    `default_environment` says that the spec declares no environment, so retrainer chose the packages.
    """
    champion = versions[-1].lineage if versions else None
    if champion is None or champion.restores is None:
        return None

    def has_recipe_of(model: Lineage) -> bool:
        return (
            _same_code(challenger, model)
            and challenger.features == model.features
            # An ensemble's inputs are those of its best trial, which is another one by chance.
            and (challenger.inputs == model.inputs or bool(challenger.ensemble and model.ensemble))
            and same_packages(challenger.environment, model.environment, default_environment)
        )

    for each in versions[:-1]:
        if each.version > champion.restores and each.lineage and each.lineage.source != champion.source:
            # With the champion's own recipe, it was the data that was at fault.
            alike = abs(challenger.data.rows - each.lineage.data.rows) < _OTHER_DATA * each.lineage.data.rows
            if has_recipe_of(each.lineage) and (alike or not has_recipe_of(champion)):
                return each
    return None


def trainer_of(jobs: Jobs, model: Lineage) -> str | None:
    """A model's trainer, from its job if its version does not record one. None if that job was deleted."""
    if model.trainer is None and model.jobs and jobs.get(model.jobs[0]):
        return jobs.request(model.jobs[0]).trainer
    return model.trainer


def with_trainers(jobs: Jobs, versions: Sequence[ModelVersion]) -> list[ModelVersion]:
    """The versions, with the trainer filled in for those that `undoes_rollback` will compare."""
    restored = versions[-1].lineage.restores if versions and versions[-1].lineage else None

    def filled(version: ModelVersion) -> ModelVersion:
        if restored is None or version.version <= restored or version.lineage is None:
            return version
        lineage = version.lineage.model_copy(update={"trainer": trainer_of(jobs, version.lineage)})
        return version.model_copy(update={"lineage": lineage})

    return [filled(version) for version in versions]


def _same_code(challenger: Lineage, model: Lineage) -> bool:
    if challenger.trainer:
        # If nothing says what trained the model, the rollback stands: `model promote` can overrule it.
        return model.trainer in (challenger.trainer, None)
    return challenger.code == model.code


def same_packages(ours: Environment, theirs: Environment, default: bool) -> bool:
    if ours.version == theirs.version:
        return True
    if default and ours.reference:
        # On Azure the default environment has exact versions, which are each release's own choice.
        return set(map(pip_name, ours.packages.pip)) == set(map(pip_name, theirs.packages.pip))
    declared = [each.packages.model_copy(update={"support": ()}) for each in (ours, theirs)]
    # An image or a registered environment lists no packages, so only its version can tell.
    return declared[0] == declared[1] != Packages()
