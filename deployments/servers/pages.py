"""Serves the front page, the histories and the reports on loopback. Nothing can be changed through it."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from retrainer.core.base.loopback import asgi_server, listen, url_of
from retrainer.core.errors import RetrainerError, explained
from retrainer.core.report.front_page import front_page, statuses
from retrainer.core.report.history import history_page
from retrainer.core.report.links import HISTORY_FILE, reports_folder
from retrainer.core.spec import Spec
from retrainer.core.workspace.state_folder import connection_for, home_beside
from retrainer.deployments.servers.guards import for_this_machine, with_secret
from retrainer.tasks.runtime.blocks import workspace_of

Broken = Callable[[], Mapping[Path, RetrainerError]]


@contextmanager
def pages_server(
    specs: Sequence[Callable[[], Spec]], broken: Broken, preferred_port: int, secret: str
) -> Iterator[str]:
    """Yields its address. Each of `specs` gives a spec as it is now, and `broken` the unloadable files."""
    routes: list[BaseRoute] = [Route("/", partial(_front, specs, broken))]
    for current in specs:
        name = current().name
        (folder := reports_folder(home_beside(current().file), name)).mkdir(parents=True, exist_ok=True)
        routes.append(Route(f"/{name}/{HISTORY_FILE}", partial(_history, current, broken)))
        routes.append(Mount(f"/{name}", StaticFiles(directory=folder)))
    guarded = for_this_machine(with_secret(Starlette(routes=routes), secret))
    server = asgi_server(guarded, log_config=None, lifespan="off", ws="none", loop="asyncio")
    with listen(preferred_port) as listener:
        # A workspace may be opened by a block, for which a request needs this thread's Prefect settings.
        thread = threading.Thread(target=copy_context().run, args=(server.run, [listener]), daemon=True)
        thread.start()
        try:
            yield url_of(listener)
        finally:
            server.should_exit = server.force_exit = True
            thread.join(2)


def _front(current: Sequence[Callable[[], Spec]], broken: Broken, _request: Request) -> Response:
    specs = [each() for each in current]
    return HTMLResponse(
        front_page(specs, statuses(specs, broken(), lambda spec: workspace_of(connection_for(spec))))
    )


def _history(current: Callable[[], Spec], broken: Broken, _request: Request) -> Response:
    """Made for each request, so that it is never out of date."""
    try:
        with explained():
            connection = connection_for(spec := current())
            return HTMLResponse(
                history_page(workspace_of(connection), connection.home, spec, broken().get(spec.file))
            )
    except RetrainerError as error:
        return PlainTextResponse(error.summary, 503)
