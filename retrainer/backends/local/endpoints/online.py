"""Local online endpoints. Each change is written to a file, and the server is told to match it."""

import os
import secrets
import shutil
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from retrainer.backends.local.endpoints import server
from retrainer.backends.local.endpoints.state import DeploymentState, EndpointFolder, State, tail
from retrainer.backends.local.resources import LocalResources
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import is_held
from retrainer.backends.local.state.model_folder import ModelFolder
from retrainer.core.base.atomic_files import replacing
from retrainer.core.base.events import Note, emit
from retrainer.core.base.loopback import HOST, listen, listen_exactly, port_of
from retrainer.core.errors import DamagedFileError, RetrainerError, TransientError
from retrainer.core.monitoring.log_and_findings import prediction_log_of
from retrainer.core.monitoring.scoring_code import logging_settings, write_scoring_code
from retrainer.core.records import Deployment, Endpoint, ModelVersion
from retrainer.core.spec import Spec
from retrainer.core.workspace.endpoints import REQUEST_TIMEOUT_MS, OnlineEndpoints
from retrainer.programs.serving.ipc import DEPLOYMENT_HEADER, RELOAD_ROUTE, SCORE_ROUTE

DEFAULT_TIMEOUT_MS = REQUEST_TIMEOUT_MS


class LocalOnline(OnlineEndpoints):
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def get(self, name: str) -> Endpoint | None:
        folder = self._folder(name)
        state = folder.read()
        if state is None or not ((running := is_held(folder.lock)) or state.deployments):
            return None
        return _record(name, state, list(state.deployments) if running else [])

    def made_by(self, owner: str) -> list[str]:
        found = (self.get(path.name) for path in sorted(self._layout.endpoints.glob("online/*/")))
        return [each.name for each in found if each and each.owner == owner]

    def ensure(self, spec: Spec, name: str) -> Endpoint:
        """A server that has ended, as at a reboot, starts again with what it last served."""
        folder, wanted = self._folder(name), spec.deploy.online
        assert wanted is not None
        state = folder.read() or State(owner=spec.name)
        state = state.model_copy(update={"owner": spec.name, "max_body_mb": wanted.max_body_mb})
        _ensure_key(folder)
        for held in state.deployments.values():
            # The rollout will find that its model does not load, and may be about to replace it.
            with suppress(DamagedFileError):
                ModelFolder(self._layout.models / held.entry).require_files()
        if is_held(folder.lock) and state.port and wanted.port in (None, state.port):
            folder.write(state)
        else:
            remedy = "Change deploy.online.port."
            listener = listen_exactly(wanted.port, remedy) if wanted.port else listen(state.port)
            if not wanted.port and state.port not in (0, port_of(listener)):
                emit(Note(f"Another program has taken port {state.port}, so {name} has a new address."))
            with listener:
                server.stop(folder)
                folder.write(state.model_copy(update={"port": port_of(listener)}))
                server.start(folder, listener)
        return _record(name, folder.state(), self._reload(folder))

    def settings(self, spec: Spec) -> dict[str, Any]:
        wanted = spec.deploy.online
        assert wanted is not None
        timeout = wanted.request_settings and wanted.request_settings.request_timeout_ms
        return {
            "variables": spec.train.environment_variables | wanted.environment_variables,
            "instances": wanted.instance_count,
            "timeout": (timeout or DEFAULT_TIMEOUT_MS) / 1000,
        } | logging_settings(spec)

    def add(self, spec: Spec, name: str, deployment: str, model: ModelVersion) -> None:
        folder, resources, lineage = self._folder(name), LocalResources(self._layout), model.lineage
        assert lineage is not None
        ModelFolder(self._layout.models / lineage.entry).require_files()
        environment = resources.restore_environment(lineage.environment)
        # Its own copy, so that an upgrade of retrainer changes nothing under it.
        shutil.rmtree(files := folder.deployment(deployment), ignore_errors=True)
        log = self._layout.stored(prediction_log_of(spec.name))
        write_scoring_code(files, model, resources.schema(lineage.data), spec, log)
        own = {"version": model.version, "entry": lineage.entry, "environment": environment}
        held = DeploymentState.model_validate(own | self.settings(spec))
        folder.hold(deployment, held)
        if deployment not in self._reload(folder):
            raise RetrainerError("Its model could not be loaded.")

    def route(self, name: str, traffic: Mapping[str, int]) -> None:
        (folder := self._folder(name)).change(traffic=dict(traffic))
        self._reload(folder)

    def remove(self, name: str, deployment: str) -> None:
        (folder := self._folder(name)).drop(deployment)
        self._reload(folder)
        shutil.rmtree(folder.deployment(deployment), ignore_errors=True)

    def delete(self, name: str) -> None:
        """The key and the port are kept, so that clients work again after the next deploy."""
        server.stop(folder := self._folder(name))
        folder.empty()

    def ask(self, name: str, deployment: str, body: Mapping[str, Any]) -> Any:
        return self._post(self._folder(name), SCORE_ROUTE, body, {DEPLOYMENT_HEADER: deployment})

    def log(self, name: str, deployment: str) -> str:
        return tail(self._folder(name).log_of(deployment))

    def key(self, name: str) -> str:
        return self._folder(name).key_file.read_text(encoding="utf-8").strip()

    def _folder(self, name: str) -> EndpointFolder:
        return EndpointFolder(self._layout, "online", name)

    def _reload(self, folder: EndpointFolder) -> list[str]:
        """The deployments that are ready."""
        return list(self._post(folder, RELOAD_ROUTE, {}, {})["ready"])

    def _post(self, folder: EndpointFolder, route: str, body: object, headers: dict[str, str]) -> Any:
        import httpx

        try:
            # The key must not go to whatever has the port now.
            if not is_held(folder.lock):
                raise ConnectionError
            reply = httpx.post(
                f"http://{HOST}:{folder.state().port}{route}",
                json=body,
                headers=headers | {"Authorization": f"Bearer {self.key(folder.name)}"},
                timeout=1800,
                trust_env=False,
            )
        except (httpx.TransportError, ConnectionError):
            raise TransientError(
                f"The server of {folder.name} does not answer.", "Run `retrainer deploy`.", tail(folder.log)
            ) from None
        if reply.status_code == 500:
            raise RetrainerError(f"The server of {folder.name} failed.", "", tail(folder.log))
        if reply.is_error:
            raise RetrainerError(f"{reply.status_code}: {reply.json()['message']}")
        return reply.json()


def _record(name: str, state: State, ready: list[str]) -> Endpoint:
    deployments = [
        Deployment(
            name=each,
            version=held.version,
            state="ready" if each in ready else "failed",
            traffic=state.traffic.get(each, 0),
        )
        for each, held in state.deployments.items()
    ]
    url = f"http://{HOST}:{state.port}{SCORE_ROUTE}"
    return Endpoint(name=name, url=url, owner=state.owner, deployments=tuple(deployments))


def _ensure_key(folder: EndpointFolder) -> None:
    folder.path.mkdir(parents=True, exist_ok=True)
    if not (folder.key_file.exists() and folder.key_file.read_bytes().strip()):
        with (
            replacing(folder.key_file) as draft,
            open(os.open(draft, os.O_WRONLY | os.O_CREAT, 0o600), "w") as file,
        ):
            file.write(secrets.token_urlsafe(32))
    folder.key_file.chmod(0o600)
