"""The secret that the servers of `serve` ask for, and how other commands find it."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from filelock import FileLock, Timeout

from retrainer.core.base.atomic_files import write_privately
from retrainer.core.records import VersionedRecord
from retrainer.core.workspace.state_folder import service_folder

AUTH_VARIABLE = "PREFECT_API_AUTH_STRING"
_SUFFIX = ".secret.json"


class ServiceSecret(VersionedRecord):
    """What the last service of one spec asked for.

    Attributes:
        made: The secret that it made, as user:password. It is kept for the next start.
        in_use: False if the user had set their own, which is never stored.
        api: The address of the Prefect server that it started, if it started one.
    """

    made: str
    in_use: bool = True
    api: str = ""

    def save(self, home: Path, name: str) -> None:
        write_privately(service_folder(home) / f"{name}{_SUFFIX}", self.model_dump_json())


def service_lock(home: Path, name: str) -> FileLock:
    """Held for as long as that spec is served."""
    return FileLock(service_folder(home) / f"{name}.lock")


def stored_secret(home: Path, name: str) -> ServiceSecret | None:
    """None too if it is damaged or another user's."""
    with suppress(OSError, ValueError, TypeError):
        return ServiceSecret.parse((service_folder(home) / f"{name}{_SUFFIX}").read_bytes())
    return None


def lasting_secret(served: Sequence[tuple[Path, str]]) -> str:
    """An earlier one of these specs, each given as its state folder and its name, or else a new one."""
    found = next(filter(None, (stored_secret(*each) for each in served)), None)
    return found.made if found else f"retrainer:{secrets.token_hex(16)}"


def log_in_to_service(home: Path) -> None:
    """If PREFECT_API_URL names a server of `serve`, sets its secret, which Prefect reads on import."""
    url = os.environ.get("PREFECT_API_URL", "").rstrip("/").replace("//localhost:", "//127.0.0.1:")
    for found in _of_running_services(home) if url and not os.environ.get(AUTH_VARIABLE) else ():
        if found.in_use and found.api == url:
            os.environ[AUTH_VARIABLE] = found.made


def _of_running_services(home: Path) -> Iterator[ServiceSecret]:
    """Once a service has ended, whoever listens on its port must not be sent its secret."""
    for file in service_folder(home).glob(f"*{_SUFFIX}"):
        if found := stored_secret(home, name := file.name.removesuffix(_SUFFIX)):
            try:
                with service_lock(home, name).acquire(timeout=0):
                    continue
            except Timeout:
                yield found
