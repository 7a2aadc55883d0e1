"""Gives a staged job its name and detaches its supervisor.

One process does both, so that whenever the flow is killed there is either no job or a supervised one.
"""

import gc
import os
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from retrainer.backends.local.compute import limit_threads
from retrainer.backends.local.forkserver import client
from retrainer.backends.local.state.job_folder import SUPERVISOR_LOCK, SUPERVISOR_LOG
from retrainer.backends.local.state.locks import acquire
from retrainer.core.base.atomic_files import claim
from retrainer.core.base.processes import fork, python_module, spawn, write_to

NAME_TAKEN = 3
OF_A_COMMAND = "retrainer.backends.local.supervision.supervisor"
OF_A_PIPELINE = "retrainer.backends.local.pipeline_scheduler"


def launch(program: str, staged: Path, final: Path, threads: int, withheld: Collection[str] = ()) -> int:
    """The launcher's exit code. The module `program` will supervise the job, which may use `threads`."""
    variables = client.supervisor_variables(threads, withheld)
    with suppress(client.ColdError):
        return client.call(_in_a_fork, program, staged, final, variables, withheld=withheld)
    return spawn(python_module(__name__, program, staged, final), variables, staged / SUPERVISOR_LOG).wait()


def launch_in_a_fork(
    program: str, staged: Path, final: Path, threads: int, withheld: Collection[str] = ()
) -> int:
    """For a supervisor, which has one thread and has already paid for the imports."""
    variables = client.supervisor_variables(threads, withheld)
    launcher = fork(lambda: _in_a_fork(program, staged, final, variables), [])
    return os.waitstatus_to_exitcode(os.waitpid(launcher, 0)[1])


def _in_a_fork(program: str, staged: Path, final: Path, variables: Mapping[str, str]) -> int:
    write_to(staged / SUPERVISOR_LOG)
    os.environ.update(variables)
    limit_threads()
    return _detach(program, staged, final)


def _detach(program: str, staged: Path, final: Path) -> int:
    lock = acquire(staged / SUPERVISOR_LOCK)
    if not claim(staged, final):
        return NAME_TAKEN
    fork(lambda: _supervise(program, final), [lock])
    # Or a supervisor that dies at once would seem alive for as long as this process is.
    os.close(lock)
    return 0


def _supervise(program: str, job: Path) -> None:
    # Most of a short job is imports, which make many objects and little garbage.
    gc.set_threshold(50_000)
    supervise = import_module(program).supervise
    os.chdir(job)
    supervise(job)


if __name__ == "__main__":
    sys.exit(_detach(sys.argv[1], *map(Path, sys.argv[2:])))
