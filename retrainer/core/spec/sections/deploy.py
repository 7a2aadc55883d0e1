"""The spec's `deploy`: where the champion answers. Fields that Azure ML has keep its names."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from retrainer.core.spec.references import environment_reference
from retrainer.core.spec.sections.base import (
    Count,
    DataPath,
    LocalPath,
    Seconds,
    Section,
    Text,
    Texts,
    problem,
)
from retrainer.core.spec.sections.compute import ComputeChoice
from retrainer.core.spec.sections.triggers import Schedule
from retrainer.programs.reader.parts import is_pattern, parts_present

Kind = Literal["online", "batch"]
KINDS: tuple[Kind, ...] = ("online", "batch")


def _endpoint_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9-]{1,30}[A-Za-z0-9]", name):
        raise problem("use 3 to 32 letters, digits and hyphens. Start with a letter, and do not end in -.")
    # As Azure does.
    return name.lower()


EndpointName = Annotated[str, AfterValidator(_endpoint_name)]


class ScaleSettings(Section):
    type: Literal["default", "target_utilization"] = "default"
    min_instances: Count | None = None
    max_instances: Count | None = None
    polling_interval: Count | None = None
    target_utilization_percentage: int | None = Field(None, ge=1, le=100)

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.type == "default" and (idle := sorted(self.model_fields_set - {"type"})):
            raise problem("this needs type: target_utilization.", idle[0])
        if (self.min_instances or 1) > (self.max_instances or 1):
            raise problem("this cannot be above max_instances.", "min_instances")
        return self


class RequestSettings(Section):
    request_timeout_ms: Count | None = None
    max_concurrent_requests_per_instance: Count | None = None
    max_queue_wait_ms: int | None = Field(None, ge=0)


class Online(Section):
    name: EndpointName | None = None
    # Of the endpoint.
    type: Literal["managed", "kubernetes"] | None = None
    compute: str | None = None
    auth_mode: Literal["key", "aml_token", "aad_token"] = "key"
    public_network_access: Literal["enabled", "disabled"] | None = None
    identity: dict[str, Any] | None = None
    # Of each deployment.
    instance_type: str | None = None
    instance_count: Count = 1
    scale_settings: ScaleSettings | None = None
    request_settings: RequestSettings | None = None
    resources: dict[str, Any] | None = None
    liveness_probe: dict[str, Any] | None = None
    readiness_probe: dict[str, Any] | None = None
    app_insights_enabled: bool | None = None
    egress_public_network_access: Literal["enabled", "disabled"] | None = None
    environment: str | None = None
    environment_variables: dict[str, Text] = Field(default_factory=dict)
    # Of a rollout.
    traffic_steps: tuple[Annotated[int, Field(ge=1, le=100)], ...] = ()
    step_seconds: float = Field(60, ge=0)
    tolerance: float = Field(1e-4, ge=0)
    # Of the local server.
    port: int | None = Field(None, ge=1, le=65535)
    max_body_mb: Count = 10

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.compute and not re.fullmatch(r"azureml:[\w-]+", self.compute):
            raise problem("write azureml:NAME, for an attached Kubernetes cluster.", "compute")
        if self.type and (self.type == "kubernetes") != bool(self.compute):
            raise problem("a kubernetes endpoint needs this, and a managed one takes none.", "compute")
        if self.environment and not environment_reference(self.environment):
            raise problem("write azureml:NAME:VERSION.", "environment")
        if self.compute:
            for key in ("public_network_access", "egress_public_network_access"):
                if getattr(self, key):
                    raise problem("this is for a managed endpoint.", key)
        elif self.resources:
            raise problem(
                "this is for a kubernetes endpoint. A managed one takes instance_type.", "resources"
            )
        elif self.scale_settings and self.scale_settings.type != "default":
            message = "only a kubernetes endpoint takes this type. A managed one takes instance_count."
            raise problem(message, "scale_settings", "type")
        if list(self.traffic_steps) != sorted(set(self.traffic_steps)):
            raise problem("list rising percentages, as in [10, 50].", "traffic_steps")
        return self


class BatchSection(Schedule):
    name: EndpointName | None = None
    compute: ComputeChoice | None = None
    timeout: Seconds = 6 * 3600
    # What its flow scores, and the folder that gets a file for each run.
    input: DataPath | None = None
    output: LocalPath | None = None
    # The columns that are copied to the output.
    keep: Texts = ()

    @property
    def local_paths(self) -> list[Path]:
        paths = [path for path in (self.input, self.output) if isinstance(path, Path)]
        return [
            each for path in paths for each in (parts_present(path).values() if is_pattern(path) else [path])
        ]

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.output is None and (self.cron or self.input):
            raise problem("scoring unattended needs both input and output.", "output")
        if self.compute and self.compute.type not in ("amlcompute", "kubernetes", "existing"):
            raise problem("a batch endpoint needs a cluster.", "compute")
        return self


class Deploy(Section):
    switches = KINDS

    online: Online | None = None
    batch: BatchSection | None = None

    @property
    def kinds(self) -> list[Kind]:
        return [kind for kind in KINDS if getattr(self, kind)]

    def name_of(self, kind: Kind, model: str) -> str:
        if given := getattr(self, kind).name:
            return str(given)
        plain = re.sub("[^a-z0-9]+", "-", model.lower())
        return f"{(plain if plain[0].isalpha() else f'm{plain}')[:25].rstrip('-')}-{kind}"
