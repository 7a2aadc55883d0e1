"""Registers an earlier version's model again."""

from collections.abc import Sequence

from retrainer.core.errors import UsageError
from retrainer.core.events import Note, emit
from retrainer.core.records import ModelVersion, original
from retrainer.core.workspace import Workspace


def roll_back(
    workspace: Workspace, name: str, to: int | None, note: str = "", run: str = ""
) -> tuple[ModelVersion, bool]:
    """`note` says who and why. A flow `run` that is repeated does not step back twice."""
    follow_alias(workspace, name)
    versions = workspace.models.versions(name)
    if run and any(each.lineage and each.lineage.flow_run == run for each in versions):
        return versions[-1], False
    if not versions:
        raise UsageError(f"{name} has no registered model yet.", "Train one with `retrainer run`.")
    wanted = (
        predecessor(versions) if to is None else next((each for each in versions if each.version == to), None)
    )
    if wanted is None:
        cause = (
            f"{name} has no version {to}."
            if to is not None
            else f"No model of {name} came before the champion's."
        )
        raise UsageError(cause, "`retrainer model list` shows the versions, and --to picks one.")
    return restore(workspace, wanted, versions, note, run)


def predecessor(versions: Sequence[ModelVersion]) -> ModelVersion | None:
    """What the champion's model replaced when it first won. So each rollback steps further back."""
    first = original(versions[-1], versions).version
    return next((original(each, versions) for each in reversed(versions) if each.version < first), None)


def restore(
    workspace: Workspace,
    wanted: ModelVersion,
    versions: Sequence[ModelVersion],
    note: str = "",
    run: str = "",
) -> tuple[ModelVersion, bool]:
    wanted, champion = original(wanted, versions), versions[-1]
    if wanted == original(champion, versions):
        return champion, False
    if wanted.lineage is None:
        raise UsageError(
            f"retrainer did not register version {wanted.version}, so it cannot register it again.",
            "Choose another with --to.",
        )
    again = {
        "restores": wanted.version,
        "replaces": champion.version,
        "by_hand": True,
        "flow_run": run,
        "note": note,
    }
    return workspace.models.add(
        wanted.name, wanted.lineage.model_copy(update=again), after=champion.version
    ), True


def follow_alias(workspace: Workspace, name: str) -> ModelVersion | None:
    """Makes a rollback of it if a person has moved MLflow's `champion` alias. Returns the new version."""
    if (chosen := workspace.models.chosen_by_hand(name)) is None:
        return None
    versions = workspace.models.versions(name)
    wanted = next(each for each in versions if each.version == chosen)
    if wanted.lineage is None:
        raise UsageError(
            f"MLflow's alias champion was moved to version {chosen}, which retrainer did not register.",
            "Nothing was changed. Move the alias to a version that it did.",
        )
    version, added = restore(workspace, wanted, versions, "MLflow's alias was moved")
    if not added:
        # That is the champion's own model. Adding a version again puts the alias back.
        workspace.models.add(name, version.lineage or wanted.lineage, after=None)
        return None
    emit(Note(f"MLflow's alias was moved to version {chosen}, so version {version.version} restores that."))
    return version
