"""The checks of `retrainer doctor` that need a spec and its workspace."""

import os
from collections.abc import Callable, Iterator
from functools import partial

from retrainer.core.checks.data import check_data
from retrainer.core.checks.preflight import check_against_data, check_files
from retrainer.core.data.sql.snapshot import query_listing, with_snapshot
from retrainer.core.doctor.records import Check, Finding, run_check
from retrainer.core.errors import RetrainerError
from retrainer.core.formatting import describe_compute, describe_data, describe_environment
from retrainer.core.jobs.budget import check_budget
from retrainer.core.spec import Spec
from retrainer.core.workspace import Workspace


def spec_finding(spec: Spec) -> Finding:
    check_budget(spec)
    variable = spec.notify.variable
    unset = (
        [f"{variable} is not set, so the webhook gets nothing."]
        if variable and not os.environ.get(variable)
        else []
    )
    return Finding.of(f"{spec.name}, on the {spec.workspace} workspace", unset)


def workspace_checks(
    spec: Spec, open_workspace: Callable[[], Workspace], read_block: Callable[[str], str]
) -> Iterator[Check]:
    yield (login := run_check("login", lambda: open_workspace().diagnostics.login(spec)))
    looks: dict[str, Callable[[Workspace], Finding | str]] = {
        "roles": lambda workspace: workspace.diagnostics.roles(spec),
        "storage": lambda workspace: workspace.diagnostics.storage(spec),
        "job storage": lambda workspace: workspace.diagnostics.job_storage(spec),
        "mlflow": lambda workspace: workspace.diagnostics.mlflow(spec),
        "data": lambda workspace: _data(workspace, spec, read_block),
        "compute": lambda workspace: _compute(workspace, spec),
        "network": lambda workspace: workspace.diagnostics.network(spec),
        "environment": lambda workspace: _environment(workspace, spec),
    }
    if spec.deploy.online:
        looks["online endpoint"] = lambda workspace: _online(workspace, spec)
    if spec.deploy.batch:
        looks["batch endpoint"] = lambda workspace: workspace.diagnostics.batch(spec)
    if login.status == "failed":
        yield from (_skipped(name, login) for name in looks)
        return
    workspace, failures = open_workspace(), dict[str, Check]()
    for name, look in looks.items():
        check = run_check(name, partial(look, workspace))
        # One cause is named once, by the first check that meets it.
        if check.status == "failed" and (first := failures.setdefault(check.detail, check)) is not check:
            check = _skipped(name, first)
        yield check


def _skipped(name: str, cause: Check) -> Check:
    return Check(name=name, status="skipped", detail=f"fix {cause.name} first")


def _data(workspace: Workspace, spec: Spec, read_block: Callable[[str], str]) -> Finding | str:
    check_files(spec)
    versions = workspace.models.versions(spec.name)
    if spec.data.sql and spec.data.sql.watch_query:
        query_listing(spec, read_block)
    with with_snapshot(spec, read_block) as taken:
        data = workspace.resources.preview_data(taken, versions[-1] if versions else None)
    if data is None:
        return "its files can be listed; only a job can read them"
    return Finding.of(
        describe_data(data), [*check_data(spec, data, versions), *check_against_data(spec, data)]
    )


def _compute(workspace: Workspace, spec: Spec) -> Finding:
    workspace.check(spec)
    compute = workspace.resources.preview_compute(spec)
    notes = [*compute.notes, *workspace.diagnostics.quota(spec, compute)]
    return Finding.of(describe_compute(compute), notes + workspace.beyond_limits(spec, compute))


def _environment(workspace: Workspace, spec: Spec) -> str:
    environment = workspace.resources.preview_environment(spec)
    return describe_environment(environment) if environment else "the first run builds it"


def _online(workspace: Workspace, spec: Spec) -> Finding | str:
    assert spec.deploy.online is not None
    name, count = spec.deploy.name_of("online", spec.name), spec.deploy.online.instance_count
    found = workspace.online.get(name)
    if found and found.owner not in ("", spec.name):
        raise RetrainerError(f"The endpoint {name} serves {found.owner}.", "Set deploy.online.name.")
    state = f"{name} {'exists' if found else 'is new'}"
    needs = workspace.diagnostics.online(spec)
    if (machine := workspace.online.machine(spec)) is None:
        return Finding.of(state, needs)
    state += f", on {count} x {machine.size}"
    if (quota := workspace.online.quota(spec)) is None:
        return Finding.of(state, [*machine.notes, *needs])
    if quota.never_fits:
        raise RetrainerError(quota.problem, quota.remedy)
    if quota.problem:
        return Finding(detail=" ".join([quota.problem, *needs]), remedy=quota.remedy, warns=True)
    room = f"there is quota for its {quota.cores} cores, and for {2 * quota.cores} in a rollout"
    return Finding.of(f"{state}; {room}", needs)
