"""Where state lives on this machine, and its format version."""

import json
import os
from pathlib import Path

from retrainer.core.backends import backend_named
from retrainer.core.errors import RetrainerError, UsageError
from retrainer.core.records import Connection
from retrainer.core.spec import Spec
from retrainer.core.spec.loading import load_secret_names, load_workspace_settings
from retrainer.core.system.atomic_files import write_atomically

FORMAT = 1
STATE_FOLDER = ".retrainer"
# Marks a state folder, whatever it is called.
MARKER_FILE = "retrainer-state.json"
# gc deletes from these, so they must be ours.
_OWNED = ("data", "datasets", "code", "environments", "jobs", "models", "staging")


def home_beside(spec_file: Path) -> Path:
    chosen = os.environ.get("RETRAINER_HOME")
    return (Path(chosen).expanduser() if chosen else spec_file.absolute().parent / STATE_FOLDER).resolve()


def service_folder(home: Path) -> Path:
    return home / "service"


def connection_for(spec: Spec) -> Connection:
    """The spec's workspace, with nothing checked or created."""
    return Connection(
        workspace=spec.workspace,
        home=home_beside(spec.file),
        azure=spec.azure,
        folder=spec.file.parent,
        # A script that prints its environment would put the webhook's URL or a password in its log.
        withheld_env=tuple(
            filter(None, [spec.notify.variable, *(spec.data.sql.variables if spec.data.sql else ())])
        ),
    )


def connection_near(spec_file: Path, workspace: str | None) -> Connection:
    """For work that needs no spec. A spec that is broken must not keep anyone from cancelling a job."""
    named, azure = load_workspace_settings(spec_file)
    return Connection.model_validate(
        {
            "workspace": backend_named(named if workspace is None else workspace).name,
            "home": home_beside(spec_file),
            "azure": azure,
            "folder": spec_file.absolute().parent,
            "withheld_env": load_secret_names(spec_file),
        }
    )


def check_format(home: Path) -> None:
    marker = home / MARKER_FILE
    if not marker.is_file():
        return
    try:
        found = int(json.loads(marker.read_bytes())["format"])
    except (ValueError, KeyError, TypeError) as error:
        raise RetrainerError(f"{marker} is damaged.", "Restore it from a backup.") from error
    if found > FORMAT:
        raise UsageError(
            f"{home} has format {found}, and this release reads up to {FORMAT}.", "Upgrade retrainer."
        )


def check_unclaimed(home: Path) -> None:
    if (taken := [name for name in _OWNED if (home / name).exists()]) and not (home / MARKER_FILE).exists():
        raise UsageError(
            f"{home} is not a retrainer workspace, but already holds {taken[0]}/.",
            "Set RETRAINER_HOME to a new or empty folder.",
        )


def claim_home(home: Path) -> None:
    """Marks a folder as ours. The marker is written before anything else."""
    check_unclaimed(home)
    if not (marker := home / MARKER_FILE).exists():
        home.mkdir(parents=True, exist_ok=True)
        if not (home / ".gitignore").exists():
            write_atomically(home / ".gitignore", "*\n")
        write_atomically(marker, json.dumps({"format": FORMAT}))
