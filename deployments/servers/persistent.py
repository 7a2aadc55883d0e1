"""The Prefect server that `serve` starts when none is configured, with its UI and its scheduler."""

import errno
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from prefect.settings import (
    PREFECT_API_AUTH_STRING,
    PREFECT_API_URL,
    PREFECT_UI_URL,
    temporary_settings,
)

from retrainer.core.errors import UsageError
from retrainer.deployments.servers.prefect_server import Server, bypassing_proxies, prefect_folder

DEFAULT_PORT = 4200


@contextmanager
def persistent_server(home: Path, port: int, secret: str) -> Iterator[Server]:
    if os.name != "posix":
        raise UsageError(
            "On Windows, serve cannot start a Prefect server.",
            "Run `prefect server start`, and set PREFECT_API_URL to the address that it prints.",
        )
    try:
        # Kept open here, so that requests queue while a server that has died is replaced.
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise UsageError(
            f"Port {port} {why}.", "Choose another with --port, or set PREFECT_API_URL to use that server."
        ) from None
    settings = {
        "PREFECT_SERVER_UI_ENABLED": "true",
        # Relative, so that the UI also works through a tunnel.
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(prefect_folder(home) / "ui"),
        "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "1",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_SERVER_API_AUTH_STRING": secret,
    }
    server = Server("lasting", home, listener, settings)
    try:
        server.start()
        # Where Prefect has two UIs, the root leads to the current one and a bare deep link to the old.
        root = httpx.get(server.url, headers={"accept": "text/html"}, trust_env=False, timeout=60)
        ui = str(root.next_request.url if root.next_request else server.url).rstrip("/")
        with (
            bypassing_proxies(),
            temporary_settings(
                {PREFECT_API_URL: f"{server.url}/api", PREFECT_UI_URL: ui, PREFECT_API_AUTH_STRING: secret}
            ),
        ):
            yield server
    finally:
        server.stop()
        listener.close()
