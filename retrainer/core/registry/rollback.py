"""Registers an earlier version's model again."""

from collections.abc import Sequence

from retrainer.core.base.events import Note, emit
from retrainer.core.errors import ChampionChangedError, UsageError
from retrainer.core.records import Decided, ModelVersion, original
from retrainer.core.records.formatting import signed
from retrainer.core.workspace.protocols import Workspace


def roll_back(
    workspace: Workspace, name: str, to: int | None, by: str = "", reason: str = "", run: str = ""
) -> Decided:
    """Calling it again changes nothing. `run` is the flow run that asks, if one does."""
    follow_alias(workspace, name)
    if not (versions := workspace.models.versions(name)):
        raise UsageError(f"{name} has no registered model yet.", "Train one with `retrainer run`.")
    champion, added, further = versions[-1], False, ""
    if to is None and stepped_back(versions):
        further = (
            " That was a rollback already, so nothing was changed. To go further, name a version with --to."
        )
    elif not (run and any(each.lineage and each.lineage.flow_run == run for each in versions)):
        try:
            champion, added = restore(workspace, _named(versions, to), versions, signed(by, reason), run)
        except ChampionChangedError:
            # As after a double click. Only the version that was meant at first may be restored now.
            return roll_back(workspace, name, _named(versions, to).version, by, reason, run)
    restores = champion.lineage.restores if champion.lineage else None
    origin = f", with the model of version {restores}" if restores else ""
    message = f"{name} version {champion.version} is {'now' if added else 'already'} the champion{origin}."
    return Decided(action="roll back", message=message + further, version=champion.version, added=added)


def _named(versions: Sequence[ModelVersion], to: int | None) -> ModelVersion:
    found = versions[-2:-1] if to is None else [each for each in versions if each.version == to]
    if not found:
        name = versions[-1].name
        raise UsageError(
            f"No model of {name} came before the champion's."
            if to is None
            else f"{name} has no version {to}.",
            "`retrainer model list` shows the versions, and --to picks one.",
        )
    return found[0]


def stepped_back(versions: Sequence[ModelVersion]) -> bool:
    """Whether the champion's model is older than the one that it replaced."""
    firsts = [original(each, versions).version for each in versions[-2:]]
    return firsts[-1] < firsts[0]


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
