"""One step of the spec in the current folder, without Prefect: `prepare`, `train`, `sweep` or `recognise`."""

import hashlib
import resource
import statistics
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from retrainer.backends import open_workspace
from retrainer.core.code.snapshot import code_for
from retrainer.core.data import cache
from retrainer.core.jobs.attempts import submit_or_attach
from retrainer.core.jobs.budget import with_limits
from retrainer.core.jobs.kinds.sweep import sweep_request
from retrainer.core.jobs.kinds.train import training_request
from retrainer.core.jobs.polling import wait_for_job
from retrainer.core.lifecycle.preflight import check_spec
from retrainer.core.records import Run
from retrainer.core.spec import load_spec
from retrainer.core.workspace.state_folder import connection_for


def _seconds(action: Callable[[], object]) -> float:
    began = time.process_time()
    action()
    return time.process_time() - began


def main(step: str) -> None:
    spec, run = load_spec(Path("retrainer.yaml")), Run(str(uuid.uuid4()), force=True)
    workspace = open_workspace(connection_for(spec))
    workspace.connect(spec)
    resources, code = workspace.resources, code_for(spec)
    check_spec(spec)
    data = resources.ensure_data(spec, None, run)
    resources.ensure_code(code)
    cache.save_cache(spec)
    if step in ("train", "sweep"):
        training = training_request(
            spec, data, code, resources.ensure_environment(spec), resources.ensure_compute(spec)
        )
        request = sweep_request(spec, data, training) if step == "sweep" else training
        job = wait_for_job(
            workspace.jobs, submit_or_attach(workspace.jobs, with_limits(request, spec), run)
        ).job
        assert all(trial.score is not None for trial in job.trials)
    if step == "recognise":

        def ours() -> None:
            check_spec(spec)
            assert resources.ensure_data(spec, None, run).reused

        def plain() -> None:
            with open(spec.data.local, "rb") as file:
                hashlib.file_digest(file, "sha256")

        ratio = statistics.median(_seconds(ours) / _seconds(plain) for _ in range(5))
        print(ratio, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


if __name__ == "__main__":
    main(sys.argv[1])
