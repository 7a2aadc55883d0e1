"""The `compute` section. Its fields and their meanings are Azure ML's."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from retrainer.core.spec.sections.base import Count, Section, Text, problem

Kind = Literal["serverless", "existing", "amlcompute", "computeinstance", "kubernetes", "virtualmachine"]


def _tier(given: Any) -> Any:
    plain = str(given).lower().replace("_", "").replace("-", "")
    return {"lowpriority": "low_priority", "spot": "low_priority"}.get(plain, plain)


class ComputeSection(Section):
    """The local workspace acts on max_instances. The rest describes machines and changes no result."""

    name: str | None = None
    type: Annotated[Kind, BeforeValidator(lambda kind: str(kind).lower())] = "amlcompute"
    size: str | None = None
    tier: Annotated[Literal["dedicated", "low_priority"], BeforeValidator(_tier)] | None = None
    min_instances: int = Field(0, ge=0)
    max_instances: Count | None = None
    idle_time_before_scale_down: int | None = Field(None, ge=0)
    idle_time_before_shutdown_minutes: int | None = Field(None, ge=0)
    location: str | None = None
    description: str | None = None
    tags: dict[str, Text] = Field(default_factory=dict)
    schedules: dict[str, Any] | None = None
    identity: dict[str, Any] | None = None
    network_settings: dict[str, Any] | None = None
    create_on_behalf_of: dict[str, Any] | None = None
    enable_node_public_ip: bool | None = None
    ssh_public_access_enabled: bool | None = None

    @model_validator(mode="before")
    @classmethod
    def _other_spellings(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        fields = dict(given)
        if "idle_time_before_shutdown" in fields:
            minutes = str(fields.pop("idle_time_before_shutdown")).removeprefix("PT").removesuffix("M")
            fields.setdefault("idle_time_before_shutdown_minutes", minutes)
        if fields.get("name") == "serverless":
            fields |= {"name": None, "type": "serverless"}
        return fields

    @field_validator("schedules", mode="before")
    @classmethod
    def _bare_list(cls, given: Any) -> Any:
        return {"compute_start_stop": given} if isinstance(given, list) else given

    @model_validator(mode="after")
    def _bounds_in_order(self) -> Self:
        if self.max_instances is not None and self.min_instances > self.max_instances:
            raise problem("this cannot be above max_instances.", "min_instances")
        return self


def _by_name(given: Any) -> Any:
    if given == "serverless":
        return {"type": "serverless"}
    if isinstance(given, str) and given.startswith("azureml:"):
        return {"name": given.removeprefix("azureml:"), "type": "existing"}
    if isinstance(given, str):
        raise problem("write serverless, azureml:<name>, or the target's fields inline.")
    return given


ComputeChoice = Annotated[ComputeSection, BeforeValidator(_by_name)]
