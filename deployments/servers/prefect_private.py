"""Prefect's undocumented server. Apart from `tasks.runtime.prefect_private`, which would slow its start."""

from prefect.server.api.server import create_app
from prefect.settings import get_current_settings
from starlette.types import ASGIApp


def server_app(*, ephemeral: bool) -> ASGIApp:
    """Returns Prefect's server as an ASGI application."""
    # `prefect server start` takes no open socket, and lets nothing check a request's origin.
    return create_app(get_current_settings(), ephemeral=ephemeral, final=True)
