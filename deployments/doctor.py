"""`retrainer doctor`: every check in order, and then the smoke test if it is asked for."""

import platform
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib.metadata import version
from pathlib import Path

from retrainer.core.doctor.checks import spec_finding, workspace_checks
from retrainer.core.doctor.smoke import run_smoke, worst_cost, write_smoke_project
from retrainer.core.errors import RetrainerError
from retrainer.core.records.diagnosis import (
    Assumption,
    Check,
    Diagnosis,
    Observation,
    SmokeCost,
    failed_check,
    run_check,
)
from retrainer.core.spec import Spec, load_spec
from retrainer.core.workspace.state_folder import connection_for
from retrainer.deployments.servers.external import describe_server
from retrainer.tasks.runtime.blocks import read_secret, workspace_of

_PACKAGES = ("retrainer", "prefect", "mlflow", "azure-ai-ml", "azure-identity", "azureml-mlflow")

# Hears of each check as it ends, and of the smoke test's cost before anything is paid for.
Listener = Callable[[Check | SmokeCost], None]


def versions() -> dict[str, str]:
    system = {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}
    return {name: version(name) for name in _PACKAGES} | system


def diagnose(
    file: Path, overrides: Sequence[str], workspace: str | None, *, smoke: bool, listener: Listener
) -> Diagnosis:
    loaded: list[Spec] = []
    found: list[Check | SmokeCost | Assumption] = []

    def load() -> Observation:
        loaded.append(load_spec(file, overrides, workspace))
        return spec_finding(loaded[0])

    def steps() -> Iterator[Check | SmokeCost | Assumption]:
        yield run_check("spec", load)
        for spec in loaded:
            yield from workspace_checks(spec, partial(workspace_of, connection_for(spec)), read_secret)
        yield run_check("prefect", describe_server)
        if smoke and _failed(found):
            yield Check(name="smoke", status="skipped", detail=f"fix {_failed(found)[0]} first")
        elif smoke:
            yield from _smoke_test(loaded[0], listener)

    for each in steps():
        found.append(each)
        if not isinstance(each, Assumption):
            listener(each)
    assumptions = [each for each in found if isinstance(each, Assumption)]
    return Diagnosis(
        ok=not _failed(found) and all(each.status != "refuted" for each in assumptions),
        checks=tuple(each for each in found if isinstance(each, Check)),
        versions=versions(),
        smoke=next((each for each in found if isinstance(each, SmokeCost)), None),
        assumptions=tuple(assumptions),
    )


def _smoke_test(spec: Spec, listener: Listener) -> Iterator[Check | SmokeCost | Assumption]:
    with tempfile.TemporaryDirectory(prefix="retrainer-smoke-") as scratch:
        folder = Path(scratch).resolve()
        workspace = workspace_of(connection_for(spec).model_copy(update={"home": folder / "state"}))
        try:
            cost = worst_cost(workspace, smoke := write_smoke_project(workspace, spec, folder))
        except RetrainerError as error:
            yield failed_check("smoke", error)
            return
        yield cost
        clean_up = partial(run_check, "clean-up", partial(workspace.diagnostics.clean_up, smoke.name))
        try:
            outcome = run_check("smoke", partial(run_smoke, workspace, smoke))
            assumptions = workspace.diagnostics.assumptions(smoke)
        except BaseException:
            # Such as Ctrl-C, after which there is no report.
            listener(clean_up())
            raise
        cleaned = clean_up()
    yield outcome
    yield cleaned
    yield from assumptions


def _failed(found: Sequence[object]) -> list[str]:
    return [each.name for each in found if isinstance(each, Check) and each.status == "failed"]
