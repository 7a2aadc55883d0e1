"""Managed and Kubernetes online endpoints."""

import io
import json
import tempfile
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from azure.ai.ml import MLClient, load_online_deployment, load_online_endpoint

from retrainer.backends.azure.assets import environments
from retrainer.backends.azure.assets.data import Datasets
from retrainer.backends.azure.assets.environment_definitions import serving_definition
from retrainer.backends.azure.client.errors import redacted
from retrainer.backends.azure.client.session import Session, silence_sdk
from retrainer.backends.azure.documents import Document, as_yaml
from retrainer.backends.azure.endpoints.autoscale import Autoscale
from retrainer.backends.azure.endpoints.base import AzureEndpoints
from retrainer.backends.azure.models import AzureModels
from retrainer.backends.azure.provisioning import vm_sizes
from retrainer.backends.azure.provisioning.definition import DEFAULT_SIZE
from retrainer.backends.azure.provisioning.region import (
    Region,
    endpoint_quota,
    priced,
    read_region,
    reserved_instances,
)
from retrainer.backends.azure.storage_format import DEFAULT_SIZE_TAG, PIPELINE_TAG
from retrainer.core.base.events import Note, emit
from retrainer.core.code.dependencies import packages_of_model
from retrainer.core.code.snapshot import BUNDLED_PACKAGE
from retrainer.core.errors import RetrainerError, UsageError
from retrainer.core.monitoring.scoring_code import logging_settings, write_scoring_code
from retrainer.core.records import Compute, Endpoint, ModelVersion
from retrainer.core.spec import Spec
from retrainer.core.spec.references import environment_reference
from retrainer.core.spec.schema import EnvironmentSection
from retrainer.core.spec.sections.deploy import Online
from retrainer.core.workspace.endpoints import REQUEST_TIMEOUT_MS, EndpointQuota, version_in
from retrainer.programs.common.files import SCHEMA_FILE
from retrainer.programs.serving.ipc import COLLECTION

_OF_AN_ENDPOINT = {"compute", "auth_mode", "public_network_access", "identity"}
_OF_A_DEPLOYMENT = {
    *("instance_type", "instance_count", "scale_settings", "request_settings", "resources", "environment"),
    *("liveness_probe", "readiness_probe", "app_insights_enabled", "egress_public_network_access"),
}
_SCRIPT = "score.py"


class AzureOnline(AzureEndpoints):
    def __init__(self, session: Session, models: AzureModels) -> None:
        super().__init__(session)
        self._models = models

    def ensure(self, spec: Spec, name: str) -> Endpoint:
        if found := self._find(name):
            _compare(found, _online(spec))
        # That size gives a deployment the same name as no size does.
        for each in self._listed(name) if found and _online(spec).instance_type == DEFAULT_SIZE else ():
            if DEFAULT_SIZE_TAG in (each.tags or {}) and each.instance_type.lower() != DEFAULT_SIZE.lower():
                until = "the next version, or any other change to deploy.online"
                emit(Note(f"{each.name} stays on {each.instance_type} until {until}."))
        return super().ensure(spec, name)

    def settings(self, spec: Spec) -> Document:
        return self._fields(spec) | logging_settings(spec)

    def _fields(self, spec: Spec) -> Document:
        wanted = _online(spec)
        variables = spec.train.environment_variables | wanted.environment_variables
        return {
            "type": "kubernetes" if wanted.compute else "managed",
            **({} if wanted.compute else {"instance_type": DEFAULT_SIZE}),
            **wanted.model_dump(include=_OF_A_DEPLOYMENT, exclude_none=True),
            "environment_variables": {"MLFLOW_DISABLE_TELEMETRY": "true"} | variables,
            **(
                {"data_collector": {"collections": {COLLECTION: {"enabled": "True"}}}} if spec.monitor else {}
            ),
        }

    def add(self, spec: Spec, name: str, deployment: str, model: ModelVersion) -> None:
        assert model.lineage is not None
        # Anything less is left to Azure, since the count of cores in use may lag behind a deletion.
        if (quota := self.quota(spec)) and quota.never_fits:
            raise RetrainerError(quota.problem, quota.remedy)
        serving, scaled = self._serving(name), {}
        if serving and Autoscale(self._session, name).setting_of(serving.name):
            # It takes over the load for which the old one has scaled out.
            scaled = {"instance_count": max(serving.instance_count or 1, _online(spec).instance_count)}
        with tempfile.TemporaryDirectory() as code:
            schema = Datasets(self._session).read_part(model.lineage.data, SCHEMA_FILE).decode()
            write_scoring_code(Path(code), model, schema, spec)
            Path(code, _SCRIPT).write_text(
                f"from {BUNDLED_PACKAGE}.serving.inference_script import init, run\n"
            )
            document = (
                self._fields(spec)
                | self._defaults(spec)
                | scaled
                | {
                    "name": deployment,
                    "endpoint_name": name,
                    "model": model.uri,
                    "environment": self._environment(spec, model),
                    "code_configuration": {"code": code, "scoring_script": _SCRIPT},
                }
            )
            self._create_deployment(
                deployment, lambda: load_online_deployment(io.StringIO(as_yaml(document)))
            )
        self._keep_rules(name, [deployment])

    def route(self, name: str, traffic: Mapping[str, int]) -> None:
        # Again, in case a crash came between creating a deployment and copying its rules.
        self._keep_rules(name, traffic)
        super().route(name, traffic)

    def remove(self, name: str, deployment: str) -> None:
        super().remove(name, deployment)
        Autoscale(self._session, name).forget(deployment)

    def _keep_rules(self, name: str, deployments: Iterable[str]) -> None:
        if serving := self._serving(name):
            for each in deployments:
                if version_in(each) and each != serving.name:
                    Autoscale(self._session, name).carry_over(serving.name, each)

    def _serving(self, name: str) -> Any:
        """The managed deployment that has the most traffic, if any has some."""
        found = self._find(name)
        traffic = self._traffic(found) if found and not getattr(found, "compute", None) else {}
        busy = [each for each in (self._listed(name) if traffic else ()) if traffic.get(each.name)]
        return max(busy, key=lambda each: traffic[each.name], default=None)

    def ask(self, name: str, deployment: str, body: Mapping[str, Any]) -> Any:
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, "request.json")).write_text(json.dumps(body), encoding="utf-8")
            text = self._session.call(
                f"score with {deployment}",
                lambda c: c.online_endpoints.invoke(name, request_file=str(file), deployment_name=deployment),
            )
        try:
            return json.loads(text)
        except ValueError:
            return text

    def log(self, name: str, deployment: str) -> str:
        text = self._session.call(
            f"read the log of {deployment}", lambda c: c.online_deployments.get_logs(deployment, name, 30)
        )
        return "\n".join(map(redacted, text.splitlines()))

    def key(self, name: str) -> str | None:
        def read(client: MLClient) -> str | None:
            if client.online_endpoints.get(name).auth_mode != "key":
                return None
            return getattr(client.online_endpoints.get_keys(name), "primary_key", None)

        return self._session.call(f"read the key of {name}", read)

    def machine(self, spec: Spec) -> Compute | None:
        if _online(spec).compute:
            return None
        size = self._size(spec)
        return priced(Compute(name=size, type="managed", size=size, max_jobs=1, has_gpu=False), self._region)

    def quota(self, spec: Spec) -> EndpointQuota | None:
        wanted = _online(spec)
        if wanted.compute or self._region is None:
            return None
        serving = bool(self._listed(spec.deploy.name_of("online", spec.name)))
        return endpoint_quota(self._region, self._size(spec), wanted.instance_count, serving=serving)

    @cached_property
    def _region(self) -> Region | None:
        return read_region(self._session, str(self._session.workspace.location))

    def _size(self, spec: Spec) -> str:
        """The spec's, or else the default that the endpoint already has, or else one with quota."""
        wanted = _online(spec)
        if wanted.instance_type:
            vm_sizes.check_size(wanted.instance_type)
            return wanted.instance_type
        endpoint = self._find(name := spec.deploy.name_of("online", spec.name))
        for each in self._listed(name):
            size = str(getattr(each, "instance_type", None))
            is_default = DEFAULT_SIZE_TAG in (each.tags or {}) or size.lower() == DEFAULT_SIZE.lower()
            # One that Azure calls failed may still be answering, and is then repaired where it is.
            in_use = each.provisioning_state != "Failed" or self._traffic(endpoint).get(each.name)
            if is_default and version_in(each.name) and in_use:
                return size
        nodes = reserved_instances(DEFAULT_SIZE, wanted.instance_count)
        # With room for a rollout, if any size has that.
        fitting = (self._region and self._region.default_size("mir", count) for count in (2 * nodes, nodes))
        return next((each.name for each in fitting if each), DEFAULT_SIZE)

    def _defaults(self, spec: Spec) -> Document:
        """What a new deployment gets where the spec is silent. No deployment's name depends on these."""
        wanted, tags = _online(spec), spec.tags | {PIPELINE_TAG: spec.name}
        given = wanted.request_settings.model_dump(exclude_none=True) if wanted.request_settings else {}
        fields: Document = {
            "tags": tags,
            "request_settings": {"request_timeout_ms": REQUEST_TIMEOUT_MS} | given,
        }
        if wanted.compute or wanted.instance_type:
            return fields
        return fields | {"instance_type": self._size(spec), "tags": tags | {DEFAULT_SIZE_TAG: "true"}}

    def _environment(self, spec: Spec, model: ModelVersion) -> str:
        if reference := environment_reference(_online(spec).environment or ""):
            return environments.resolve(self._session, reference)[0].reference
        assert model.lineage is not None
        definition = serving_definition(
            packages_of_model(self._models.fetch(model), model.lineage.environment),
            collects=bool(spec.monitor),
        )
        named = spec.model_copy(
            update={"environment": EnvironmentSection(name=f"retrainer-{spec.name}-serving")}
        )
        return environments.ensure(self._session, named, definition).reference

    def _endpoints(self, client: MLClient) -> Any:
        return client.online_endpoints

    def _deployments(self, client: MLClient) -> Any:
        return client.online_deployments

    def _definition(self, spec: Spec, name: str) -> Any:
        document = _online(spec).model_dump(include=_OF_AN_ENDPOINT, exclude_none=True)
        with silence_sdk():
            return load_online_endpoint(
                io.StringIO(as_yaml(document | {"name": name, "tags": spec.tags | {PIPELINE_TAG: spec.name}}))
            )

    def _traffic(self, endpoint: Any) -> Mapping[str, int]:
        return endpoint.traffic or {}

    def _set_traffic(self, endpoint: Any, traffic: Mapping[str, int]) -> None:
        endpoint.traffic = dict(traffic)


def _online(spec: Spec) -> Online:
    assert spec.deploy.online is not None
    return spec.deploy.online


def _compare(endpoint: Any, wanted: Online) -> None:
    """An endpoint that exists is used as it is, since its clients depend on how it is reached."""
    cluster = (getattr(endpoint, "compute", None) or "").rpartition("/")[2]
    if cluster.lower() != (wanted.compute or "").removeprefix("azureml:").lower():
        raise UsageError(
            f"The endpoint {endpoint.name} is {f'on the cluster {cluster}' if cluster else 'a managed one'}, "
            "and Azure cannot move it.",
            "Give deploy.online another name, or first run `retrainer deploy --stop`.",
        )
    for key in sorted({"auth_mode", "public_network_access"} & wanted.model_fields_set):
        if str(has := getattr(endpoint, key, None)).lower() != getattr(wanted, key):
            emit(Note(f"The endpoint {endpoint.name} is used as it is, though its {key} is {has}."))
