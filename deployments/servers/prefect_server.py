"""A Prefect server of our own, on loopback: a temporary one for a run, or a lasting one for `serve`.

Prefect's temporary server races on its first migration, times out on a busy machine, and outlives
a killed flow. This one starts under a lock, and ends with its parent.
"""

import os
import secrets
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Literal

import httpx
from filelock import FileLock
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_UI_ENABLED,
    PREFECT_UI_URL,
    temporary_settings,
)

from retrainer.core.base.loopback import listen, listen_exactly, no_proxy_with_loopback, url_of
from retrainer.core.errors import RetrainerError, UsageError, explain
from retrainer.core.workspace.state_folder import close_to_others
from retrainer.deployments.servers.child_process import ChildProcess

START_SECONDS = 300
DEFAULT_PORT = 4200


class Server:
    """Its history goes to `home/prefect`, or to PREFECT_HOME when that is set."""

    def __init__(
        self,
        kind: Literal["temporary", "lasting"],
        home: Path,
        listener: socket.socket,
        settings: Mapping[str, str],
    ) -> None:
        self.folder = _prefect_folder(home)
        self.url = url_of(listener)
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

    def close(self) -> None:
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
        last, lasting = process.last_error(), self._kind == "lasting"
        raise (explain(Exception(last)) if "full" in last or "space" in last else None) or RetrainerError(
            f"The {'' if lasting else 'temporary '}Prefect server did not start.",
            f"See {process.log}. Removing {self.folder / 'prefect.db'} loses only Prefect's history of runs"
            f"{' and its blocks' if lasting else ''}.",
            last,
        )


@contextmanager
def temporary_server(home: Path, meanwhile: Callable[[], object] = tuple) -> Iterator[None]:
    """For the length of one run. `meanwhile` runs as it starts."""
    login = f"retrainer:{secrets.token_urlsafe()}"
    settings = {
        "PREFECT_SERVER_API_AUTH_STRING": login,
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_UI_ENABLED": "false",
    }
    with _bypassing_proxies(), ExitStack() as stack:
        # Closed here once the server has it, so that a dead server refuses connections.
        with listen() as listener:
            server = stack.enter_context(closing(Server("temporary", home, listener, settings)))
            server.start(meanwhile)
        with temporary_settings(
            {PREFECT_API_URL: f"{server.url}/api", PREFECT_API_AUTH_STRING: login, PREFECT_UI_ENABLED: False}
        ):
            yield


@contextmanager
def lasting_server(home: Path, port: int, secret: str) -> Iterator[Server]:
    """With its UI and its scheduler."""
    if os.name != "posix":
        raise UsageError(
            "On Windows, serve cannot start a Prefect server.",
            "Run `prefect server start`, and set PREFECT_API_URL to the address that it prints.",
        )
    settings = {
        "PREFECT_SERVER_UI_ENABLED": "true",
        # Relative, so that the UI also works through a tunnel.
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(_prefect_folder(home) / "ui"),
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_API_AUTH_STRING": secret,
    }
    # Kept open here, so that requests queue while a server that has died is replaced.
    listener = listen_exactly(port, "Choose another with --port, or set PREFECT_API_URL to use that server.")
    with listener, closing(Server("lasting", home, listener, settings)) as server:
        server.start()
        # Where Prefect has two UIs, the root leads to the current one and a bare deep link to the old.
        root = httpx.get(server.url, headers={"accept": "text/html"}, trust_env=False, timeout=60)
        ui = str(root.next_request.url if root.next_request else server.url).rstrip("/")
        with (
            _bypassing_proxies(),
            temporary_settings(
                {PREFECT_API_URL: f"{server.url}/api", PREFECT_UI_URL: ui, PREFECT_API_AUTH_STRING: secret}
            ),
        ):
            yield server


def _prefect_folder(home: Path) -> Path:
    return Path(os.environ.get("PREFECT_HOME") or home / "prefect").expanduser().absolute()


@contextmanager
def _bypassing_proxies() -> Iterator[None]:
    before = os.environ.get("no_proxy")
    os.environ["no_proxy"] = no_proxy_with_loopback()
    try:
        yield
    finally:
        os.environ.pop("no_proxy")
        os.environ.update({} if before is None else {"no_proxy": before})
