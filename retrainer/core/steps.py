"""The lifecycle's steps, in order. Tasks, displays and reports all take their names from here."""

from enum import StrEnum


class LifecycleStep(StrEnum):
    CONNECT = "connect"
    REGISTER_DATA = "register data"
    BUILD_ENVIRONMENT = "build environment"
    ENSURE_COMPUTE = "ensure compute"
    SUBMIT_TRAINING = "submit training"
    RUN_SWEEP = "run sweep"
    GATE = "gate"
    REGISTER_MODEL = "register model"
    DEPLOY = "deploy"


def steps_of_a_run(*, deploys: bool = False) -> list[LifecycleStep]:
    """Only a spec with an endpoint has a step that deploys."""
    return [step for step in LifecycleStep if deploys or step is not LifecycleStep.DEPLOY]
