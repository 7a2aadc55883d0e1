"""How each of our servers gets its port, is served and is reached: on loopback only."""

import errno
import os
import socket
from typing import TYPE_CHECKING, Any

from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from starlette.types import ASGIApp
    from uvicorn import Server

HOST = "127.0.0.1"


def listen(preferred_port: int = 0) -> socket.socket:
    """On any free port, if that one cannot be had."""
    try:
        return _listen(preferred_port)
    except (OSError, OverflowError):
        return _listen(0)


def listen_exactly(port: int, remedy: str) -> socket.socket:
    """For a port that the user has chosen. Raises UsageError if it cannot be had."""
    try:
        return _listen(port)
    except OSError as error:
        why = "is in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error.strerror})"
        raise UsageError(f"Port {port} {why}.", remedy) from None


def _listen(port: int) -> socket.socket:
    # Connections queue while the server starts.
    listener = socket.create_server((HOST, port), backlog=2048)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


def url_of(listener: socket.socket) -> str:
    return f"http://{HOST}:{port_of(listener)}"


def asgi_server(app: "ASGIApp", **settings: Any) -> "Server":
    """`settings` are uvicorn's. Give the server's `run` a list that holds the listener."""
    # Imported here because most commands serve nothing.
    import uvicorn

    return uvicorn.Server(uvicorn.Config(app, access_log=False, server_header=False, **settings))


def no_proxy_with_loopback() -> str:
    """The value of `no_proxy` that keeps requests to our servers away from a configured HTTP proxy."""
    others = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return f"{others},{HOST}" if others else HOST
