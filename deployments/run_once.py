"""Runs the flow once, on the configured Prefect server or on a temporary one."""

import logging
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

import httpx
from prefect.logging.handlers import APILogHandler, PrefectConsoleHandler
from prefect.settings import PREFECT_SERVER_EPHEMERAL_ENABLED, get_current_settings, temporary_settings

from retrainer.core.errors import RetrainerError
from retrainer.core.records.results import RunResult
from retrainer.deployments.servers.external import check_server
from retrainer.deployments.servers.prefect_server import temporary_server


def run_once(
    spec: Path,
    home: Path,
    overrides: Sequence[str],
    *,
    force: bool,
    workspace: str | None,
    accepting: tuple[str, str, str] = ("", "", ""),
    warm_up: Callable[[], object] = tuple,
) -> RunResult:
    """`accepting` is a check job, who accepts its rows, and why.

    `warm_up` starts what jobs will need, in the environment that the flow will have.
    """

    def meanwhile() -> None:
        warm_up()
        import_module("retrainer.flows")

    with from_a_command(home, meanwhile):
        from retrainer.flows import retrain

        return retrain(str(spec), list(overrides), force, workspace, *accepting)


@contextmanager
def from_a_command(home: Path, meanwhile: Callable[[], object] = tuple) -> Iterator[None]:
    """Gives the flows that are called inside the block a server, and keeps Prefect off the terminal."""
    with _server(home, meanwhile), _quiet_console():
        try:
            yield
        except httpx.HTTPError as error:
            raise RetrainerError(
                f"The Prefect server failed during the run ({type(error).__name__}).",
                "Run this again: finished jobs are reused, and running ones are attached to.",
            ) from error
        finally:
            # While the server is still there to take the last log records.
            APILogHandler().flush()


@contextmanager
def _server(home: Path, meanwhile: Callable[[], object]) -> Iterator[None]:
    url = get_current_settings().api.url
    if not url and os.name != "posix":
        # Ours hands its socket to a child, which Windows cannot. Prefect starts its own.
        with temporary_settings({PREFECT_SERVER_EPHEMERAL_ENABLED: True}):
            yield
        return
    if not url:
        with temporary_server(home, meanwhile):
            yield
        return
    check_server("Start it, or unset PREFECT_API_URL to use a temporary one.")
    meanwhile()
    yield


@contextmanager
def _quiet_console() -> Iterator[None]:
    """The caller shows progress and errors. Prefect's own logs still go to its server."""
    loggers = map(logging.getLogger, ("", "prefect", "prefect.flow_runs", "prefect.task_runs"))
    handlers = {h for each in loggers for h in each.handlers if isinstance(h, PrefectConsoleHandler)}
    levels = {handler: handler.level for handler in handlers}
    for handler in handlers:
        handler.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for handler, level in levels.items():
            handler.setLevel(level)
