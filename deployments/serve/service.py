"""`retrainer serve`, put together."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx
from filelock import Timeout
from prefect import get_client
from prefect.settings import get_current_settings

from retrainer.core.base.events import Note, emit
from retrainer.core.errors import RetrainerError, UsageError
from retrainer.core.report.links import Addresses, links_of
from retrainer.core.spec import Spec
from retrainer.core.spec.backends import BACKENDS
from retrainer.core.workspace.service_secret import ServiceSecret, lasting_secret, service_lock
from retrainer.core.workspace.state_folder import (
    claim_home,
    connection_for,
    home_beside,
    open_home,
    service_folder,
)
from retrainer.deployments.flow_kinds import DECIDING, RETRAINING
from retrainer.deployments.registration import describe_triggers, flow_kinds_of, register
from retrainer.deployments.serve import alerts
from retrainer.deployments.serve.data_watcher import Watcher, relay_queue_messages
from retrainer.deployments.serve.dispatcher import Dispatcher, Tended, lane_sizes
from retrainer.deployments.serve.housekeeping import Housekeeper
from retrainer.deployments.serve.periodic import PeriodicWork
from retrainer.deployments.serve.reconciler import Reconciler
from retrainer.deployments.serve.runner import Runner
from retrainer.deployments.serve.served_spec import Register, ServedSpec
from retrainer.deployments.servers.external import check_server
from retrainer.deployments.servers.pages import pages_server
from retrainer.deployments.servers.prefect_server import DEFAULT_PORT, Server, lasting_server
from retrainer.deployments.work_pool import register_in_pool

# Between looks at the Prefect server. Prefect Cloud limits the rate of requests.
NEAR_SECONDS: float = 2
FAR_SECONDS = 5
STOP_SECONDS = 8
# From the Prefect server's port to that of the histories and reports. MLflow's UIs lie between.
_PAGES_OFFSET = 10
_LOOKED_AT_OFTEN, _READY_SECONDS, _HOUSEKEEPING_SECONDS = 10, 25, 60


@dataclass(frozen=True)
class Link:
    name: str
    url: str
    remark: str = ""
    # Where a person should start, if `url` is for programs.
    page: str = ""


@contextmanager
def serving(
    specs: Sequence[Spec],
    *,
    workspace: str | None = None,
    port: int | None = None,
    mlflow_ui: bool = True,
    pool: str | None = None,
    job_variables: Mapping[str, Any] | None = None,
    broken: Mapping[Path, RetrainerError] | None = None,
) -> Iterator[list[Link]]:
    """Serves inside the block, and then stops all that it started, other than jobs.

    `workspace` is what the specs were loaded with, if that replaces their own. `broken` has the files that
    could not be loaded, which the front page shows.
    """
    if twice := [name for name, count in Counter(spec.name for spec in specs).items() if count > 1]:
        raise UsageError(f"Two specs are called {twice[0]}.", "A name is one model, so give each its own.")
    with ExitStack() as stack:
        for spec in specs:
            stack.enter_context(_sole_service(spec))
        current, places = get_current_settings(), [(home_beside(spec.file), spec.name) for spec in specs]
        own, made = current.server.api.auth_string or current.api.auth_string, lasting_secret(places)
        secret = own.get_secret_value() if own else made
        server = _server(stack, home_beside(specs[0].file), port, pool, secret)
        for place in places:
            ServiceSecret(made=made, in_use=not own, api=f"{server.url}/api" if server else "").save(*place)
        client = stack.enter_context(get_client(sync_client=True))
        enrol: Register = register
        if pool:
            enrol = partial(register_in_pool, pool=pool, workspace=workspace, given=job_variables or {})
        first_port = (urlsplit(server.url).port or 0) if server else DEFAULT_PORT
        served, problems = list[ServedSpec](), dict(broken or {})
        current_specs = [partial(_spec_of, served, spec) for spec in specs]

        def broken_now() -> dict[Path, RetrainerError]:
            return problems | {each.spec.file: each.problem for each in served if each.problem}

        pages = stack.enter_context(
            pages_server(current_specs, broken_now, first_port + _PAGES_OFFSET, secret)
        )
        try:
            for spec in specs:
                # First, since each deployment links to the pages.
                links_of(home := home_beside(spec.file), spec.name, None).served.model_copy(
                    update={"pages": pages}
                ).save(home, spec.name)
                try:
                    served += [
                        ServedSpec(spec, client, enrol, workspace, kind)
                        for kind in flow_kinds_of(client, spec)
                    ]
                except UsageError as error:
                    problems[spec.file] = error
            if not served:
                raise next(iter(problems.values()))
        except httpx.HTTPError as error:
            status = f" with {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else ""
            raise RetrainerError(
                f"The Prefect server failed{status} while the deployments were being registered.",
                "Check PREFECT_API_KEY or PREFECT_API_AUTH_STRING, and the server's version.",
            ) from None
        for file, problem in problems.items():
            emit(Note(f"{file} is not served. {problem.summary} Then restart the service."))
        periodic = PeriodicWork()
        links = [
            Link("Models", pages, "Start here: each model's state, and what waits for you."),
            Link("Prefect", str(get_current_settings().ui_url)),
        ]
        if server:
            links.append(Link("API", f"{server.url}/api", "PREFECT_API_URL for other programs."))
            periodic.repeat("restart the Prefect server", partial(_revive, server), 0.5)
        links += [
            Link(each.title, each.page, describe_triggers(each.spec, each.flow_kind))
            for each in served
            if each.flow_kind is not DECIDING
        ]
        uis = _mlflow_uis(stack, periodic, specs, first_port, secret) if server and mlflow_ui else {}
        _remember_addresses(served, uis, pages)
        links += uis.values()
        links += [
            Link(f"{e.name}.history", links_of(e.home, e.name, None).history)
            for e in served
            if e.flow_kind is RETRAINING
        ]
        links += [
            Link(e.title, e.page, "Approve, reject or roll back.") for e in served if e.flow_kind is DECIDING
        ]
        stack.callback(_stop, periodic, _start(periodic, served, pooled=bool(pool)))
        yield links


def _spec_of(served: Sequence[ServedSpec], spec: Spec) -> Spec:
    """As it is now."""
    return next((each.spec for each in served if each.name == spec.name), spec)


@contextmanager
def _sole_service(spec: Spec) -> Iterator[None]:
    home = home_beside(spec.file)
    open_home(home)
    claim_home(home)
    service_folder(home).mkdir(exist_ok=True)
    lock = service_lock(home, spec.name)
    try:
        # The one before may be on its way out.
        lock.acquire(timeout=STOP_SECONDS)
    except Timeout:
        raise UsageError(
            f"{spec.name} is already being served from {home}.", "Stop that service first."
        ) from None
    try:
        yield
    finally:
        lock.release()


def _server(stack: ExitStack, home: Path, port: int | None, pool: str | None, secret: str) -> Server | None:
    if get_current_settings().api.url:
        check_server("Start it, or unset PREFECT_API_URL to have one started.")
        if port is not None:
            emit(Note("--port is unused, since PREFECT_API_URL names a server."))
        return None
    if pool:
        raise UsageError("A work pool needs the team's Prefect server.", "Set PREFECT_API_URL.")
    return stack.enter_context(lasting_server(home, DEFAULT_PORT if port is None else port, secret))


def _revive(server: Server) -> None:
    if not server.is_running:
        emit(Note("The Prefect server has ended, and is being started again."))
        try:
            server.start()
        except RetrainerError:
            time.sleep(5)
            raise


def _mlflow_uis(
    stack: ExitStack, periodic: PeriodicWork, specs: Sequence[Spec], port: int, secret: str
) -> dict[Path, Link]:
    homes = {home_beside(spec.file): spec for spec in reversed(specs) if BACKENDS[spec.workspace].embedded}
    links = {}
    for number, (home, spec) in enumerate(reversed(homes.items()), 1):
        from retrainer.backends import open_workspace
        from retrainer.deployments.servers.mlflow_ui import MlflowUi

        open_workspace(connection_for(spec)).connect(spec)
        ui = MlflowUi(home, port + number, secret)
        stack.callback(ui.stop)
        periodic.repeat("show MLflow", ui.check, 5)
        remark = f"It shows {home}." if len(homes) > 1 else ""
        links[home] = Link("MLflow", ui.url, remark, ui.runs_page(spec.name))
    return links


def _remember_addresses(served: Sequence[ServedSpec], uis: Mapping[Path, Link], pages: str) -> None:
    forms = {(each.name, each.flow_kind.suffix): each.page for each in served}
    for each in (each for each in served if each.flow_kind is RETRAINING):
        ui = uis.get(each.home) if BACKENDS[each.spec.workspace].embedded else None
        decide = forms[each.name, DECIDING.suffix]
        Addresses(pages=pages, mlflow=ui.url if ui else "", decide=decide, retrain=each.page).save(
            each.home, each.name
        )


def _start(periodic: PeriodicWork, served: Sequence[ServedSpec], *, pooled: bool) -> list[Runner]:
    near = urlsplit(get_current_settings().api.url or "").hostname in ("127.0.0.1", "localhost", "::1")
    tick = NEAR_SECONDS if near else FAR_SECONDS
    # Each spec is looked at less often the more there are, so that the service's load stays the same.
    slow = 2 * tick * max(1, len(served) / _LOOKED_AT_OFTEN)
    tended = [Tended(each, None if pooled else Runner(each)) for each in served]
    dispatcher = Dispatcher(tended, lane_sizes())
    periodic.repeat("look for runs", dispatcher.look, tick)
    periodic.repeat("show the deployments as ready", dispatcher.show_as_ready, _READY_SECONDS)
    for one in tended:
        each = one.served
        periodic.repeat(
            f"tend the runs of {each.title}", Reconciler(each, one.runner).tend, 30 * slow, one.wake
        )
        periodic.repeat(f"follow the spec of {each.title}", each.refresh, slow)
    watchers = [(each, Watcher(each)) for each in served if each.flow_kind is RETRAINING]
    for each, watcher in watchers:
        name = each.name
        periodic.repeat(f"watch the data of {name}", watcher.watch, min(slow / 8, tick))
        periodic.repeat(f"read the events of {name}", watcher.listen, slow)
        periodic.repeat(f"read the queue of {name}", partial(relay_queue_messages, each, watchers), slow)
        periodic.repeat(f"check when {name} last ran", partial(alerts.report_overdue, each), 2.5 * slow)
        seconds = BACKENDS[each.spec.workspace].job_list_interval
        periodic.repeat(
            f"check the jobs of {name}", partial(alerts.report_abandoned, each), max(seconds, slow)
        )
        pause = slow if BACKENDS[each.spec.workspace].embedded else max(seconds, slow)
        periodic.repeat(f"follow the champion of {name}", each.follow_champion, pause)
    for home in {each.home for each, _ in watchers}:
        keeper = Housekeeper(home, [each for each, _ in watchers if each.home == home])
        periodic.repeat(f"clean up {home}", keeper.tend, _HOUSEKEEPING_SECONDS)
    return [each.runner for each in tended if each.runner]


def _stop(periodic: PeriodicWork, runners: Sequence[Runner]) -> None:
    periodic.stop()
    halted = [(runner, run) for runner in runners if (run := runner.stop())]

    def put_back() -> None:
        for runner, run in halted:
            # If the server is away, the next start finds the run dead, and resumes it.
            with suppress(httpx.HTTPError):
                runner.put_back(run)

    periodic.once(put_back).join(STOP_SECONDS)
