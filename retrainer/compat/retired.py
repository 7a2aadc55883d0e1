"""Names of an earlier release that have no successor. Only `aliases.py` leads here."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NoReturn

from retrainer.core.backend_rules import Refusals
from retrainer.core.backends import BACKENDS
from retrainer.core.errors import UsageError
from retrainer.core.evaluation.evaluate import evaluate_challenger
from retrainer.core.records import Judgement, Resumption, Run
from retrainer.core.result import RunResult
from retrainer.core.spec import Spec
from retrainer.core.steps import steps_of_a_run
from retrainer.core.system.state_dir import connection_for
from retrainer.core.workspace import Workspace
from retrainer.training.catalog.metrics import BY_TASK, METRICS
from retrainer.training.catalog.search_spaces import Search
from retrainer.training.catalog.trainers import TRAINERS

# These are now columns of the tables of metrics, trainers, backends and steps.
CLASSIFICATION, REGRESSION = BY_TASK["classification"], BY_TASK["regression"]
NEED_PROBABILITIES = frozenset(name for name, each in METRICS.items() if each.needs_probabilities)
FRAMEWORK_PINS = {name: each.azure_pins for name, each in TRAINERS.items() if each.packages}
OWN_REVISIONS = {name: each.revision for name, each in TRAINERS.items()}
AZURE_TIMEOUT, AZURE_QUEUE_TIMEOUT = BACKENDS["azure"].job_timeout, BACKENDS["azure"].queue_timeout
AZURE_LONGEST = max(BACKENDS["azure"].timeout_range or ())
STEP_NAMES = tuple(map(str, steps_of_a_run()))
STEP_COUNT = len(STEP_NAMES)


def search_for(trainer: str, rows: int, classes: int) -> Search:
    return TRAINERS[trainer].search(rows, classes)


def refusals(spec: Spec) -> Refusals:
    return BACKENDS[spec.workspace].unsupported_keys(spec)


def on_the_holdout(workspace: Workspace, spec: Spec, case: Judgement, run: Run) -> Judgement:
    return evaluate_challenger(workspace, spec, case.data, case.training, case.sweep, run)


def as_reported(spec: Spec, case: Judgement) -> Judgement:
    from retrainer.tasks.blocks import workspace_of

    return on_the_holdout(workspace_of(connection_for(spec)), spec, case, Run(case.challenger.flow_run))


def done_by_the_tasks(*args: object, **kwargs: object) -> AbstractContextManager[None]:
    """A flow no longer has to pin the spec's files, withhold its webhook or resume: the tasks do."""
    return nullcontext()


def holding(*args: object, **kwargs: object) -> NoReturn:
    """Doing nothing would read the files that the caller meant to leave out."""
    raise UsageError("holding() is gone.", "Give the reader a retrainer.training.reader.parts.Pinned.")


# What these three gave outside the blocks above.
def is_withheld(variable: str) -> bool:
    return False


def length_of(part: object) -> None:
    return None


def resumption() -> Resumption:
    return Resumption()


def told(spec: Spec, result: RunResult) -> RunResult:
    """`register_model` has already sent the notification."""
    return result


def this_run(*, force: bool = False) -> Run:
    from retrainer.tasks.runtime.step import run_id

    return Run(run_id(), force)


@contextmanager
def at_cancel(stop: Callable[[], None]) -> Iterator[None]:
    from retrainer.tasks.runtime.cancellation import on_cancel

    with on_cancel(lambda awaited: stop()):
        yield
