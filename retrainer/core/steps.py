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


# What a line in Prefect's log calls the result of each step.
SUBJECTS: dict[str, str] = {
    LifecycleStep.CONNECT: "Workspace",
    LifecycleStep.REGISTER_DATA: "Data",
    LifecycleStep.BUILD_ENVIRONMENT: "Environment",
    LifecycleStep.ENSURE_COMPUTE: "Compute",
    LifecycleStep.SUBMIT_TRAINING: "Training job",
    LifecycleStep.RUN_SWEEP: "Sweep",
    LifecycleStep.GATE: "Gate",
    LifecycleStep.REGISTER_MODEL: "Registry",
    LifecycleStep.DEPLOY: "Endpoints",
}


def steps_of_a_run(*, deploys: bool = False) -> list[LifecycleStep]:
    """Only a spec with an endpoint has a step that deploys."""
    return [step for step in LifecycleStep if deploys or step is not LifecycleStep.DEPLOY]
