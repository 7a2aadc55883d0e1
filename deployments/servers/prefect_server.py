"""Starts a Prefect server of our own, on loopback.

Prefect's temporary server races on its first migration, times out on a busy machine, and outlives
a killed flow. This one starts under a lock, and ends with its parent.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

import httpx
from filelock import FileLock

from retrainer.core.base.proxies import no_proxy_with_loopback
from retrainer.core.errors import RetrainerError, explain
from retrainer.core.workspace.state_folder import close_to_others
from retrainer.deployments.servers.child_process import ChildProcess

START_SECONDS = 300


class Server:
    """Its history goes to `home/prefect`, or to PREFECT_HOME when that is set."""

    def __init__(
        self,
        kind: Literal["temporary", "lasting"],
        home: Path,
        listener: socket.socket,
        settings: Mapping[str, str],
    ) -> None:
        self.folder = prefect_folder(home)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        self._kind, self._listener = kind, listener
        self._env = {**os.environ, **settings, "PREFECT_HOME": str(self.folder)}
        self._process: ChildProcess | None = None
        self._changing, self._stopped = threading.Lock(), False

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.exit_code is None

    def start(self, meanwhile: Callable[[], object] = tuple) -> None:
        """`meanwhile` is work of the caller's for the seconds that the server takes."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # It holds the blocks, and PREFECT_HOME may lie outside the state folder.
        close_to_others(self.folder)
        unfinished = self.folder / "retrainer-first-start"
        log = self.folder / ("retrainer-server.log" if self._kind == "temporary" else "retrainer-serve.log")
        with FileLock(self.folder / "retrainer-server.lock"):
            if unfinished.exists():
                # A first start was killed inside the migration. Its database holds no run.
                for partial in self.folder.glob("prefect.db*"):
                    partial.unlink()
            if not (self.folder / "prefect.db").exists():
                unfinished.touch()
            descriptor = self._listener.fileno()
            argv = ["retrainer.deployments.servers.server_process", str(descriptor), self._kind]
            with self._changing:
                if self._stopped:
                    return
                if self._process:
                    self._process.kill()
                self._process = process = ChildProcess(argv, self._env, log, [descriptor])
            meanwhile()
            self._await_health(process)
            unfinished.unlink(missing_ok=True)

    def stop(self) -> None:
        with self._changing:
            self._stopped = True
            if self._process:
                self._process.kill()

    def _await_health(self, process: ChildProcess) -> None:
        deadline = time.monotonic() + START_SECONDS
        with httpx.Client(timeout=1, trust_env=False) as client:
            while process.exit_code is None and time.monotonic() < deadline:
                # This route needs no password.
                with suppress(httpx.TransportError):
                    if client.get(f"{self.url}/api/health").is_success:
                        return
                time.sleep(0.05)
        process.kill()
        last = process.last_error()
        raise (explain(Exception(last)) if "full" in last or "space" in last else None) or RetrainerError(
            f"The {'temporary ' * (self._kind == 'temporary')}Prefect server did not start.",
            f"See {process.log}. Removing {self.folder / 'prefect.db'} loses only Prefect's history of runs"
            f"{' and its blocks' * (self._kind == 'lasting')}.",
            last,
        )


def prefect_folder(home: Path) -> Path:
    return Path(os.environ.get("PREFECT_HOME") or home / "prefect").expanduser().absolute()


@contextmanager
def bypassing_proxies() -> Iterator[None]:
    before = os.environ.get("no_proxy")
    os.environ["no_proxy"] = no_proxy_with_loopback()
    try:
        yield
    finally:
        os.environ.pop("no_proxy")
        os.environ.update({} if before is None else {"no_proxy": before})
