"""Local batch endpoints: a record of the default deployment, and a process for each file that is scored."""

import shutil
from collections.abc import Mapping

from retrainer.backends.local.endpoints.state import DeploymentState, EndpointFolder, State
from retrainer.backends.local.jobs import LocalJobs
from retrainer.backends.local.resources import LocalResources
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.model_folder import ModelFolder
from retrainer.backends.local.store import LocalStore
from retrainer.core.errors import UsageError
from retrainer.core.records import Deployment, Endpoint, ModelVersion
from retrainer.core.spec import Spec
from retrainer.core.workspace.endpoints import BatchEndpoints, BatchRequest


class LocalBatch(BatchEndpoints):
    def __init__(self, layout: Layout) -> None:
        self._layout, self._resources = layout, LocalResources(layout)

    def get(self, name: str) -> Endpoint | None:
        if (state := (folder := self._folder(name)).read()) is None:
            return None
        deployments = [
            Deployment(name=each, version=held.version, state="ready", traffic=state.traffic.get(each, 0))
            for each, held in state.deployments.items()
        ]
        return Endpoint(
            name=name, url=folder.path.as_uri(), owner=state.owner, deployments=tuple(deployments)
        )

    def made_by(self, owner: str) -> list[str]:
        found = (self.get(path.name) for path in sorted(self._layout.endpoints.glob("batch/*/")))
        return [each.name for each in found if each and each.owner == owner]

    def ensure(self, spec: Spec, name: str) -> Endpoint:
        if self.get(name) is None:
            self._folder(name).write(State(owner=spec.name))
        found = self.get(name)
        assert found is not None
        return found

    def settings(self, spec: Spec) -> None:
        return None

    def add(self, spec: Spec, name: str, deployment: str, model: ModelVersion) -> None:
        assert model.lineage is not None
        environment = self._resources.restore_environment(model.lineage.environment)
        held = DeploymentState(version=model.version, entry=model.lineage.entry, environment=environment)
        self._folder(name).hold(deployment, held)

    def route(self, name: str, traffic: Mapping[str, int]) -> None:
        self._folder(name).change(traffic=dict(traffic))

    def remove(self, name: str, deployment: str) -> None:
        self._folder(name).drop(deployment)

    def delete(self, name: str) -> None:
        shutil.rmtree(self._folder(name).path, ignore_errors=True)

    def score(self, batch: BatchRequest) -> None:
        from retrainer.backends.local.batch_predict import score_file
        from retrainer.core.monitoring.scored_files import Watch

        model, data = batch.model, batch.data
        if isinstance(data, str):
            raise UsageError(f"{data} is in Azure.", "Download it, or use --workspace azure.")
        assert model.lineage is not None
        ModelFolder(self._layout.models / model.lineage.entry).require_files()
        schema = self._resources.schema(model.lineage.data)
        spec, layout = batch.spec, self._layout
        watch = Watch(spec, LocalJobs(layout), LocalStore(layout))
        score_file(layout, model, schema, data, batch.into, spec.train.environment_variables, watch)

    def _folder(self, name: str) -> EndpointFolder:
        return EndpointFolder(self._layout, "batch", name)
