"""A Prefect server for the length of one run."""

import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, PREFECT_UI_ENABLED, temporary_settings

from retrainer.deployments.servers.prefect_server import Server, bypassing_proxies


@contextmanager
def temporary_server(home: Path, meanwhile: Callable[[], object] = tuple) -> Iterator[None]:
    """Run history goes to `home/prefect`, or to PREFECT_HOME if set. `meanwhile` runs as it starts."""
    login = f"retrainer:{secrets.token_urlsafe()}"
    settings = {
        "PREFECT_SERVER_API_AUTH_STRING": login,
        "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
        "PREFECT_SERVER_UI_ENABLED": "false",
    }
    with ExitStack() as stack:
        stack.enter_context(bypassing_proxies())
        # Closed here once the server has it, so that a dead server refuses connections.
        with socket.create_server(("127.0.0.1", 0)) as listener:
            server = Server("temporary", home, listener, settings)
            stack.callback(server.stop)
            server.start(meanwhile)
        client: dict[Any, object] = {PREFECT_API_URL: f"{server.url}/api", PREFECT_API_AUTH_STRING: login}
        with temporary_settings({**client, PREFECT_UI_ENABLED: False}):
            yield
