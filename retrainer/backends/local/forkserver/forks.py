"""How a supervisor runs its job's command in forks of itself, where that changes no result."""

import gc
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from retrainer.backends.local.forkserver import preload
from retrainer.backends.local.forkserver.client import is_enabled
from retrainer.backends.local.forkserver.fork_safety import analyse_script
from retrainer.backends.local.forkserver.interpreter import run_as_main
from retrainer.backends.local.forkserver.mlflow_requirements_patch import share_inferences
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.core.jobs.code_snapshot import BUNDLED_PACKAGE
from retrainer.core.jobs.shell_quoting import arguments
from retrainer.core.records import JobRequest
from retrainer.core.system.processes import fork
from retrainer.training.catalog.trainers import TRAINERS


@dataclass(frozen=True)
class Forks:
    """Safe only while this process has one thread, no open SQLite connection, and has run no OpenMP code."""

    request: JobRequest
    inferences: Path

    def start(self, folder: JobFolder, env: Mapping[str, str], locks: Sequence[int]) -> int:
        argv = arguments(self.request.command, env)
        if self.request.bundled and self.request.sweep:
            # A trial that cannot use its data or inputs says why itself.
            with suppress(Exception, SystemExit):
                import_module(f"{BUNDLED_PACKAGE}.fit.preload").preload(self.request.trainer, argv[3:])
        gc.collect()
        gc.freeze()
        return fork(lambda: run_as_main(argv, folder.work, folder.log, env, self._adjust), locks)

    def _adjust(self) -> None:
        if self.request.bundled:
            return
        # What the script starts must see its overlay, as it would from a fresh process.
        sys.prefix = sys.exec_prefix = os.environ["VIRTUAL_ENV"]
        sys.executable = os.path.join(sys.prefix, "bin", "python")
        share_inferences(self.inferences, Path.cwd())


def forks_for(request: JobRequest, job: JobFolder, layout: Layout) -> Forks | None:
    """Does once what each fork would do first. None if the command must start cold."""
    # A monitor job needs none of the loaded libraries, which would double its memory.
    if not is_enabled() or request.step == "monitor":
        return None
    code = layout.code / request.code
    obstacle, words = (
        _obstacle(request),
        frozenset(TRAINERS[request.trainer].packages if request.trainer else ()),
    )
    if obstacle is None:
        preload.load_common()
    if obstacle is None and not request.bundled:
        reading = analyse_script(request.command, code)
        obstacle, words = reading.obstacle, reading.words
    if obstacle is not None:
        if obstacle and request.sweep:
            job.say(f"Each trial starts a fresh process, since {obstacle}.")
        return None
    if request.bundled:
        sys.path.insert(0, str(code))
        # A snapshot never changes.
        sys.dont_write_bytecode = True
    if request.sweep:
        preload.load_for(words)
    return Forks(request, layout.inferences / request.code)


def _obstacle(request: JobRequest) -> str | None:
    if request.environment.built:
        return "the job has an environment of its own"
    # Libraries read variables at import, which a fork has behind it. CUDA reads this one when first used.
    if request.environment_variables.keys() - {"CUDA_VISIBLE_DEVICES"}:
        return "the job has environment_variables"
    return "the job is distributed" if request.fields.get("distribution") else None
