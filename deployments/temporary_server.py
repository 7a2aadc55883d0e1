"""A Prefect server on loopback for the length of one run.

Prefect's own temporary server races on its first migration, times out on a busy machine, and outlives
a killed flow. This one starts under a lock, and ends when its parent's pipe closes.
"""

import os
import secrets
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from filelock import FileLock
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_UI_ENABLED,
    get_current_settings,
    temporary_settings,
)

from retrainer.core.errors import RetrainerError, explain
from retrainer.core.proxies import no_proxy_with_loopback

START_SECONDS = 300


@contextmanager
def temporary_server(home: Path) -> Iterator[None]:
    """Run history goes to `home/prefect`, or to PREFECT_HOME when that is set."""
    folder = Path(os.environ.get("PREFECT_HOME") or home / "prefect").expanduser().absolute()
    folder.mkdir(parents=True, exist_ok=True)
    log, unfinished = folder / "retrainer-server.log", folder / "retrainer-first-start"
    login = ("retrainer", secrets.token_urlsafe())
    server = None
    try:
        with FileLock(folder / "retrainer-server.lock"), socket.create_server(("127.0.0.1", 0)) as listener:
            if unfinished.exists():
                # A first start was killed inside the migration. Its database holds no run.
                for partial in folder.glob("prefect.db*"):
                    partial.unlink()
            if not (folder / "prefect.db").exists():
                unfinished.touch()
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
            server = _start(listener, folder, log, ":".join(login))
            _await_health(server, url, login, log)
            unfinished.unlink(missing_ok=True)
        with (
            _bypassing_proxies(),
            temporary_settings(
                {PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: ":".join(login), PREFECT_UI_ENABLED: False}
            ),
        ):
            yield
    finally:
        if server:
            # SQLite has committed all that the server acknowledged, and a clean stop takes seconds.
            server.kill()
            server.communicate()


def _start(listener: socket.socket, folder: Path, log: Path, login: str) -> "subprocess.Popen[bytes]":
    variables = os.environ | {
        "PREFECT_HOME": str(folder),
        "PREFECT_SERVER_API_AUTH_STRING": login,
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_UI_ENABLED": "false",
    }
    with log.open("wb") as output:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            env=variables,
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            pass_fds=[listener.fileno()],
            # Out of reach of Ctrl-C, so that it can record the run's end.
            start_new_session=True,
        )


def _await_health(server: "subprocess.Popen[bytes]", url: str, login: tuple[str, str], log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    with httpx.Client(auth=login, timeout=1, trust_env=False) as client:
        while server.poll() is None and time.monotonic() < deadline:
            try:
                if client.get(f"{url}/health").is_success:
                    return
            except httpx.TransportError:
                pass
            time.sleep(0.05)
    lines = log.read_text(errors="replace").splitlines()
    last = next((line for line in reversed(lines) if "Error" in line), "")
    raise (explain(Exception(last)) if "full" in last or "space" in last else None) or RetrainerError(
        "The temporary Prefect server did not start.",
        f"See {log}. Removing {log.with_name('prefect.db')} loses only Prefect's history of runs.",
        last,
    )


@contextmanager
def _bypassing_proxies() -> Iterator[None]:
    before = os.environ.get("no_proxy")
    os.environ["no_proxy"] = no_proxy_with_loopback()
    try:
        yield
    finally:
        os.environ.pop("no_proxy")
        os.environ.update({} if before is None else {"no_proxy": before})


def _serve(descriptor: int) -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(get_current_settings(), ephemeral=True, final=True)
    config = uvicorn.Config(app, log_level="error", lifespan="on")
    uvicorn.Server(config).run(sockets=[socket.socket(fileno=descriptor)])


if __name__ == "__main__":
    _serve(int(sys.argv[1]))
