"""Batch endpoints, whose deployments are pipelines."""

import io
import json
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from azure.ai.ml import MLClient, load_component
from azure.ai.ml.entities import BatchEndpoint, PipelineComponentBatchDeployment

from retrainer.backends.azure.assets.data import Datasets
from retrainer.backends.azure.client.errors import BLOB_ROLE
from retrainer.backends.azure.client.session import Session, silence_sdk
from retrainer.backends.azure.documents import Document, as_yaml
from retrainer.backends.azure.endpoints.base import AzureEndpoints
from retrainer.backends.azure.endpoints.pipeline import component_document
from retrainer.backends.azure.jobs import AzureJobs
from retrainer.backends.azure.provisioning import compute
from retrainer.backends.azure.provisioning.definition import intended_compute
from retrainer.backends.azure.provisioning.targets import find_target
from retrainer.backends.azure.resources import reader_environment
from retrainer.backends.azure.storage_format import PIPELINE_TAG
from retrainer.backends.azure.submission.job_identity import (
    SYSTEM_DATASTORES,
    identity_for,
    keyless_datastores,
)
from retrainer.core.base.hashing import digest
from retrainer.core.code.snapshot import bundled_code
from retrainer.core.errors import UsageError
from retrainer.core.monitoring.scoring_code import logging_settings, write_scoring_code
from retrainer.core.records import Compute, ModelVersion
from retrainer.core.spec import Spec
from retrainer.core.spec.schema import EnvironmentSection
from retrainer.core.spec.sections.compute import ComputeSection
from retrainer.core.spec.sections.train import Train
from retrainer.core.workspace.endpoints import BatchRequest
from retrainer.programs.common.errors import listed
from retrainer.programs.common.files import BASELINE_FILE, READING_FILE, SCHEMA_FILE

if TYPE_CHECKING:
    from retrainer.backends.azure.endpoints.batch_jobs import Invocations


class AzureBatch(AzureEndpoints):
    def settings(self, spec: Spec) -> Document:
        assert spec.deploy.batch is not None
        return {
            "compute": intended_compute(on_batch_compute(spec)).name,
            "timeout": spec.deploy.batch.timeout,
            "variables": spec.train.environment_variables,
            **({"keep": spec.deploy.batch.keep} if spec.deploy.batch.keep else {}),
        } | logging_settings(spec)

    def add(self, spec: Spec, name: str, deployment: str, model: ModelVersion) -> None:
        batch_cluster(self._session, spec)
        target = compute.ensure(self._session, on_batch_compute(spec))
        component = self._component(spec, deployment, model, target.name)
        # Azure would else reuse a step's result for the same path, whatever its files now hold.
        settings = {
            "default_compute": target.name,
            "force_rerun": "True",
            "continue_on_step_failure": "False",
        }
        self._create_deployment(
            deployment,
            lambda: PipelineComponentBatchDeployment(
                name=deployment,
                endpoint_name=name,
                component=component,
                settings=settings,
                tags=spec.tags | {PIPELINE_TAG: spec.name},
            ),
        )

    def score(self, batch: BatchRequest) -> None:
        self._invocations().score(batch)

    def cancel(self, job: str) -> None:
        self._invocations().cancel(job)

    def _invocations(self) -> "Invocations":
        # Imported here because pandas is slow to load.
        from retrainer.backends.azure.endpoints.batch_jobs import Invocations

        return Invocations(self._session)

    def _component(self, spec: Spec, deployment: str, model: ModelVersion, cluster: str) -> str:
        """Registers the pipeline, and returns its id."""
        assert model.lineage is not None
        assert spec.deploy.batch is not None
        data, code, timeout = model.lineage.data, bundled_code(), spec.deploy.batch.timeout
        # What will be scored is not known yet. It is most likely beside the training data.
        identity = identity_for(self._session, cluster, map(str, [spec.deploy.batch.input, spec.data.path]))
        reader = reader_environment(self._session, spec).reference
        # Imported here because pandas is slow to load.
        from retrainer.core.monitoring.baseline import baseline_of

        baseline = baseline_of(AzureJobs(self._session), spec, model)
        with tempfile.TemporaryDirectory() as folder:
            schema = Datasets(self._session).read_part(data, SCHEMA_FILE).decode()
            write_scoring_code(Path(folder), model, schema, spec)
            reading = {
                "reading": asdict(data.preparation.reading),
                "target": data.preparation.target,
                "keep": spec.deploy.batch.keep,
            }
            Path(folder, READING_FILE).write_text(json.dumps(reading), encoding="utf-8")
            Path(folder, BASELINE_FILE).write_text(json.dumps(asdict(baseline)), encoding="utf-8")
            version = digest([deployment, code.version, reader, identity, timeout])
            document = component_document(
                model,
                version,
                folder,
                reader,
                spec.train.environment_variables,
                timeout,
                identity,
                logs=bool(spec.monitor),
            )
            name = document["name"]

            def find() -> Any:
                return self._session.find(
                    f"read the component {name}", lambda c: c.components.get(name, version)
                )

            def send(client: MLClient) -> None:
                with silence_sdk():
                    client.components.create_or_update(load_component(io.StringIO(as_yaml(document))))

            if find() is None:
                self._session.create(f"register the component {name}", send, exists=find)
        return f"{self._session.workspace.id}/components/{name}/versions/{version}"

    def _endpoints(self, client: MLClient) -> Any:
        return client.batch_endpoints

    def _deployments(self, client: MLClient) -> Any:
        return client.batch_deployments

    def _definition(self, spec: Spec, name: str) -> Any:
        return BatchEndpoint(name=name, tags=spec.tags | {PIPELINE_TAG: spec.name})

    def _traffic(self, endpoint: Any) -> Mapping[str, int]:
        default = getattr(endpoint.defaults, "deployment_name", None)
        return {default: 100} if default else {}

    def _set_traffic(self, endpoint: Any, traffic: Mapping[str, int]) -> None:
        endpoint.defaults = {"deployment_name": next(iter(traffic), None)}


def batch_cluster(session: Session, spec: Spec) -> Compute:
    """Where batches would be scored. Raises UsageError if they could not be."""
    assert spec.deploy.batch is not None
    target = compute.preview(session, placed := on_batch_compute(spec))
    if target.type not in ("amlcompute", "kubernetes"):
        raise UsageError(
            f"A batch endpoint needs a cluster, and {target.name} is none.", "Set deploy.batch.compute."
        )
    if keyless := keyless_datastores(session, map(str, [spec.deploy.batch.input, spec.data.path])):
        existing = getattr(find_target(session, target.name), "identity", None)
        kind = str(
            getattr(existing, "type", "") if target.reused else (placed.compute.identity or {}).get("type")
        )
        # The cluster's identity mounts the data, whoever invokes. A model needs a user-assigned one.
        has_model = bool(set(keyless) & set(SYSTEM_DATASTORES))
        if ("user" if has_model else "assigned") not in kind.lower():
            raise UsageError(
                f"There is no key in {listed(keyless)}, so batch scoring needs a "
                f"{'user-assigned' if has_model else 'managed'} identity on {target.name}.",
                f"Give it one with {BLOB_ROLE}. For a new cluster, set deploy.batch.compute.identity.",
            )
    return target


def on_batch_compute(spec: Spec) -> Spec:
    """The spec as if it trained where batches are scored, and asked nothing of that place."""
    assert spec.deploy.batch is not None
    is_cluster = spec.compute.type in ("amlcompute", "kubernetes", "existing")
    section = spec.deploy.batch.compute or (spec.compute if is_cluster else ComputeSection())
    return spec.model_copy(update={"compute": section, "train": Train(), "environment": EnvironmentSection()})
