"""The checks of `retrainer doctor` that need a spec and its workspace."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from retrainer.core.data.checks import check_data
from retrainer.core.data.sql.snapshot import query_listing, with_snapshot
from retrainer.core.errors import RetrainerError
from retrainer.core.jobs.budget import check_budget
from retrainer.core.lifecycle.preflight import check_against_data, check_files
from retrainer.core.records import Compute
from retrainer.core.records.diagnosis import Check, Observation, run_check
from retrainer.core.records.formatting import describe_compute, describe_data, describe_environment
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace

# After the login. A backend supplies those that are not in this file, and may replace those that are.
_CHECKS = ("roles", "storage", "job storage", "mlflow", "data", "compute", "network", "environment")


def spec_finding(spec: Spec) -> Observation:
    check_budget(spec)
    variable = spec.notify.variable
    unset = (
        [f"{variable} is not set, so the webhook gets nothing."]
        if variable and not os.environ.get(variable)
        else []
    )
    return Observation.of(f"{spec.name}, on the {spec.workspace} workspace", unset)


def workspace_checks(
    spec: Spec, open_workspace: Callable[[], Workspace], read_block: Callable[[str], str]
) -> Iterator[Check]:
    yield (login := run_check("login", lambda: open_workspace().diagnostics.checks(spec)["login"]()))
    names = [*_CHECKS, *(f"{kind} endpoint" for kind in spec.deploy.kinds)]
    if login.status == "failed":
        yield from (_skipped(name, login) for name in names)
        return
    workspace, failures = open_workspace(), dict[str, Check]()
    looks: dict[str, Callable[[], Observation | str]] = {
        "data": partial(_data, workspace, spec, read_block),
        "compute": lambda: observe_compute(workspace.resources.preview_compute(spec)),
        "environment": partial(_environment, workspace, spec),
        "online endpoint": partial(observe_online, workspace, spec),
        **workspace.diagnostics.checks(spec),
    }
    for name in names:
        check = run_check(name, looks[name])
        # One cause is named once, by the first check that meets it.
        if check.status == "failed" and (first := failures.setdefault(check.detail, check)) is not check:
            check = _skipped(name, first)
        yield check


def _skipped(name: str, cause: Check) -> Check:
    return Check(name=name, status="skipped", detail=f"fix {cause.name} first")


def _data(workspace: Workspace, spec: Spec, read_block: Callable[[str], str]) -> Observation | str:
    check_files(spec)
    versions = workspace.models.versions(spec.name)
    if spec.data.sql and spec.data.sql.watch_query:
        query_listing(spec, read_block)
    with with_snapshot(spec, read_block) as taken:
        data = workspace.resources.preview_data(taken, versions[-1] if versions else None)
    if data is None:
        return "its files can be listed; only a job can read them"
    return Observation.of(
        describe_data(data), [*check_data(spec, data, versions), *check_against_data(spec, data)]
    )


def observe_compute(compute: Compute, warnings: Sequence[str] = ()) -> Observation:
    return Observation.of(describe_compute(compute), [*compute.notes, *warnings])


def _environment(workspace: Workspace, spec: Spec) -> str:
    environment = workspace.resources.preview_environment(spec)
    return describe_environment(environment) if environment else "the first run builds it"


def observe_online(workspace: Workspace, spec: Spec, needs: Sequence[str] = ()) -> Observation:
    """`needs` are warnings of what the endpoint needs beside quota."""
    assert spec.deploy.online is not None
    name, count = spec.deploy.name_of("online", spec.name), spec.deploy.online.instance_count
    found = workspace.online.get(name)
    if found and found.owner not in ("", spec.name):
        raise RetrainerError(f"The endpoint {name} serves {found.owner}.", "Set deploy.online.name.")
    state = f"{name} {'exists' if found else 'is new'}"
    if (machine := workspace.online.machine(spec)) is None:
        return Observation.of(state, needs)
    state += f", on {count} x {machine.size}"
    if (quota := workspace.online.quota(spec)) is None:
        return Observation.of(state, [*machine.notes, *needs])
    if quota.never_fits:
        raise RetrainerError(quota.problem, quota.remedy)
    if quota.problem:
        return Observation(detail=" ".join([quota.problem, *needs]), remedy=quota.remedy, warns=True)
    room = f"there is quota for its {quota.cores} cores, and for {2 * quota.cores} in a rollout"
    return Observation.of(f"{state}; {room}", needs)
