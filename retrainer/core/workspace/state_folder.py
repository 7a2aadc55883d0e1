"""Where state lives on this machine, and its format version."""

import json
import os
import stat
from contextlib import suppress
from pathlib import Path

from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import reading
from retrainer.core.errors import UsageError
from retrainer.core.records import Connection, VersionedRecord
from retrainer.core.spec import Spec
from retrainer.core.spec.backends import backend_named
from retrainer.core.spec.loading import load_secret_names, load_workspace_settings

STATE_FOLDER = ".retrainer"
# Marks a state folder, whatever it is called.
MARKER_FILE = "retrainer-state.json"
_MARKER = json.dumps(VersionedRecord().model_dump())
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


def open_home(home: Path) -> None:
    """Refuses a later format, and closes the folder to other users."""
    marker = home / MARKER_FILE
    if not marker.is_file():
        return
    with reading(marker, f"Restore it from a backup, or write {_MARKER} in it."):
        VersionedRecord.parse(marker.read_bytes(), home)
    close_to_others(home)


def close_to_others(folder: Path, *, is_new: bool = False) -> None:
    """The group keeps its access only where that is more than a usual umask gives by itself."""
    found = folder.stat()
    # One that is closed has the mode that its owner chose. A sticky one, such as /tmp, is everybody's.
    if os.name != "posix" or not (is_new or found.st_mode & stat.S_IRWXO) or found.st_mode & stat.S_ISVTX:
        return
    # Only the owner may change it.
    with suppress(OSError):
        has_acl = hasattr(os, "listxattr") and "system.posix_acl_access" in os.listxattr(folder)
        is_shared = has_acl or found.st_mode & (stat.S_ISGID | stat.S_IWGRP) or found.st_gid != os.getegid()
        folder.chmod(stat.S_IMODE(found.st_mode) & ~(stat.S_IRWXO | (0 if is_shared else stat.S_IRWXG)))


def check_unclaimed(home: Path) -> None:
    if (taken := [name for name in _OWNED if (home / name).exists()]) and not (home / MARKER_FILE).exists():
        raise UsageError(
            f"{home} is not a retrainer workspace, but already holds {taken[0]}/.",
            "Set RETRAINER_HOME to a new or empty folder. "
            f"If it is a workspace that has lost its {MARKER_FILE}, write {_MARKER} in that file.",
        )


def claim_home(home: Path) -> None:
    """Marks a folder as ours. The marker is written before anything else."""
    check_unclaimed(home)
    if not (marker := home / MARKER_FILE).exists():
        home.mkdir(parents=True, exist_ok=True)
        if home.stat().st_mode & stat.S_ISVTX:
            raise UsageError(f"All users share {home}.", "Set RETRAINER_HOME to a new folder inside it.")
        close_to_others(home, is_new=True)
        if not (home / ".gitignore").exists():
            write_atomically(home / ".gitignore", "*\n")
        write_atomically(marker, _MARKER)
