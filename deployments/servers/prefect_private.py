"""Prefect's undocumented server. Apart from `tasks.runtime.prefect_private`, which would slow its start."""

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from prefect.server.api.server import create_app
from prefect.server.database.configurations import SQLITE_BEGIN_MODE, AioSqliteConfiguration
from prefect.server.database.dependencies import provide_database_interface, set_database_config
from prefect.settings import get_current_settings
from sqlalchemy.ext.asyncio import AsyncSession, AsyncSessionTransaction
from starlette.types import ASGIApp


def server_app(*, ephemeral: bool) -> ASGIApp:
    """Returns Prefect's server as an ASGI application."""
    # `prefect server start` takes no open socket, and lets nothing check a request's origin.
    return create_app(get_current_settings(), ephemeral=ephemeral, final=True)


class _ImmediateTransactions(AioSqliteConfiguration):
    @asynccontextmanager
    async def begin_transaction(
        self, session: AsyncSession, with_for_update: bool = False
    ) -> AsyncGenerator[AsyncSessionTransaction, None]:
        async with super().begin_transaction(session, with_for_update=True) as transaction:
            # Takes the lock now. A session opened inside would inherit the mode, and wait for that lock.
            await session.connection()
            SQLITE_BEGIN_MODE.set("DEFERRED")
            yield transaction


def queue_sqlite_writers() -> None:
    """Makes each of the server's transactions wait for SQLite's write lock before it reads.

    Prefect creates deployments and runs by reading and then writing. SQLite fails such a transaction
    at once if another is writing, so a busy server would answer 503, and the UI would lose the click.
    """
    usual = provide_database_interface().database_config
    if isinstance(usual, AioSqliteConfiguration):
        set_database_config(_ImmediateTransactions(usual.connection_url))
