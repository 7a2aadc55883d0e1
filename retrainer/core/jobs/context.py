"""What a run knows when it asks for a job."""

from dataclasses import dataclass, field
from functools import cached_property

from retrainer.core.code.snapshot import code_for
from retrainer.core.records import Code, Compute, Dataset, Environment, ModelVersion, Run, Work
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace


class NotYetKnownError(Exception):
    """A request depends on what no run has made yet. Only `plan` meets this. Its text may say why."""


@dataclass
class RunContext:
    """Each kind of job builds its request from this, so a run and its plan ask for the same jobs.

    Attributes:
        workspace: Where the jobs run.
        spec: The spec.
        run: The run that asks.
        dataset: The data, once it is prepared.
        completed: The jobs that have completed, by their kind.
        pending: In a plan, the kinds whose jobs have not completed, and `environment` if it is not built.
        asked: Each job that `run_job` has started or found, as it was last seen.
        previews: It is a plan's, and may create nothing.
    """

    workspace: Workspace
    spec: Spec
    run: Run
    dataset: Dataset | None = None
    completed: dict[str, Work] = field(default_factory=dict)
    pending: set[str] = field(default_factory=set)
    asked: list[Work] = field(default_factory=list)
    previews: bool = False

    @property
    def data(self) -> Dataset:
        if self.dataset is None:
            raise NotYetKnownError("the data is not prepared yet")
        return self.dataset

    @cached_property
    def environment(self) -> Environment:
        if "environment" in self.pending:
            raise NotYetKnownError("the environment is not built yet")
        return self.workspace.resources.ensure_environment(self.spec)

    @cached_property
    def compute(self) -> Compute:
        return self.workspace.resources.ensure_compute(self.spec)

    def place(self, step: Spec) -> tuple[Environment, Compute]:
        """Where a step of the spec's pipeline runs."""
        resources = self.workspace.resources
        if not self.previews:
            return resources.ensure_environment(step), resources.ensure_compute(step)
        if (environment := resources.preview_environment(step)) is None:
            raise NotYetKnownError("a step's environment is not built yet")
        return environment, resources.preview_compute(step)

    @cached_property
    def code(self) -> Code:
        return code_for(self.spec)

    @cached_property
    def versions(self) -> list[ModelVersion]:
        return self.workspace.models.versions(self.spec.name)

    def result(self, kind: str) -> Work | None:
        """The completed job of that kind. None if this run needs none."""
        if kind in self.pending:
            raise NotYetKnownError
        return self.completed.get(kind)

    @property
    def training(self) -> Work:
        work = self.result("train")
        assert work is not None
        return work

    @property
    def sweep(self) -> Work | None:
        """With its ensemble."""
        work, ensemble = self.result("sweep"), self.result("ensemble")
        return work.model_copy(update={"ensemble": ensemble}) if work and ensemble else work

    @property
    def was_prevented(self) -> bool:
        """The last job was cancelled, or had no quota or no access. A run must not go on without that one."""
        return bool(self.asked) and self.asked[-1].job.was_prevented
