"""Runs a spec's training job and sweep on the local workspace, without Prefect, and counts their CPU time."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.speed.costs import adopt_orphans, children_seconds
from retrainer.backends.local.forkserver import client
from retrainer.backends.local.workspace import LocalWorkspace
from retrainer.core.code.snapshot import code_for
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.kinds.train import training_request
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.lifecycle import steps as lifecycle
from retrainer.core.records import Dataset, Run, Work
from retrainer.core.spec import load_spec


@dataclass(frozen=True)
class Swept:
    workspace: LocalWorkspace
    data: Dataset
    training: Work
    sweep: Work
    # Of all the jobs, with their supervisors, imports, tracking and saving.
    cpu_seconds: float


def swept(folder: Path, sections: dict[str, Any]) -> Swept:
    """For Linux, in a process that has no other children."""
    adopt_orphans()
    (file := folder / "retrainer.yaml").write_text(json.dumps({"name": "bench", **sections}))
    spec, workspace, run = load_spec(file), LocalWorkspace(folder / ".retrainer"), Run("bench")
    workspace.connect(spec)
    resources, jobs, code = workspace.resources, workspace.jobs, code_for(spec)
    data = resources.ensure_data(spec, None, run)
    resources.ensure_code(code)
    request = training_request(
        spec, data, code, resources.ensure_environment(spec), resources.ensure_compute(spec)
    )
    before = _children_seconds()
    training = wait_for_job(jobs, submit_or_attach(jobs, request, run))
    sweep = lifecycle.sweep(workspace, spec, data, training, run)
    assert sweep is not None
    return Swept(workspace, data, training, sweep, _children_seconds() - before)


def _children_seconds() -> float:
    client.stop()
    with suppress(ChildProcessError):
        while True:
            os.wait()
    return children_seconds()
