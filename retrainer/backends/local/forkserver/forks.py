"""How a supervisor runs its job's command in forks of itself, where that changes no result."""

import gc
import os
import re
import shlex
import signal
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path

from retrainer.backends.local.forkserver import preload
from retrainer.backends.local.forkserver.client import is_enabled
from retrainer.backends.local.forkserver.fork_safety import ImportWatch
from retrainer.backends.local.forkserver.interpreter import run_as_main
from retrainer.backends.local.forkserver.mlflow_requirements_patch import share_inferences
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.core.base.processes import fork
from retrainer.core.code.snapshot import BUNDLED_PACKAGE, python_text
from retrainer.core.records import JobRequest
from retrainer.core.spec.commands import PLACEHOLDER, arguments
from retrainer.programs.training.catalog.trainers import TRAINERS

_PLAIN = re.compile(r"""[\w@%+=:,./ \t"'-]*""")
# A fork that gives up leaves its reason among its inputs, and among its code's inferences for later jobs.
_GAVE_UP = "needs-a-fresh-process"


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
                import_module(f"{BUNDLED_PACKAGE}.training.preload").preload(self.request.trainer, argv[3:])
        gc.collect()
        gc.freeze()
        return fork(partial(run_as_main, argv, folder, env, partial(self._adjust, folder)), locks)

    def _adjust(self, folder: JobFolder) -> None:
        if self.request.bundled:
            return
        watch = ImportWatch(partial(_give_up, [folder.inputs, self.inferences], os.getpid()))
        # The script, and what it starts, must see its overlay, as they would from a fresh process.
        sys.prefix = sys.exec_prefix = overlay = os.environ["VIRTUAL_ENV"]
        sys.executable = os.path.join(overlay, "bin", "python")
        below = next((n for n, path in enumerate(sys.path) if path.endswith("-packages")), len(sys.path))
        sys.path.insert(below, sysconfig.get_path("purelib", "venv", {"base": overlay}))
        share_inferences(self.inferences, Path.cwd())
        watch.start()


def _give_up(folders: Sequence[Path], group: int, reason: str) -> None:
    for folder in folders:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / _GAVE_UP).write_text(reason, "utf-8", "replace")
    # This may be one of the script's own child processes.
    os.killpg(group, signal.SIGKILL)


def why_it_gave_up(folder: JobFolder) -> str | None:
    """For a fork that has ended. If there is a reason, its command must start again in a fresh process."""
    return file.read_text("utf-8") if (file := folder.inputs / _GAVE_UP).exists() else None


def forks_for(request: JobRequest, job: JobFolder, layout: Layout) -> Forks | None:
    """Does once what each fork would do first. None if the command must start cold."""
    # A monitor job needs none of the loaded libraries, which would double its memory.
    if not is_enabled() or request.step == "monitor":
        return None
    code, inferences = layout.code / request.code, layout.inferences / request.code
    if (inferences / _GAVE_UP).exists():
        return None
    if obstacle := _obstacle(request, code):
        if request.sweep:
            job.say(f"Each trial starts a fresh process, since {obstacle}.")
        return None
    if request.bundled:
        words = set(TRAINERS[request.trainer].packages if request.trainer else ())
        sys.path.insert(0, str(code))
        # A snapshot never changes.
        sys.dont_write_bytecode = True
    else:
        # Only a guess at what is worth loading. A wrong one costs time, and changes no result.
        words = set(re.findall(r"\w+", python_text(code)))
        if not words & preload.WORTHWHILE:
            return None
    preload.load_common()
    if request.sweep:
        preload.load_for(words)
    return Forks(request, inferences)


def _obstacle(request: JobRequest, code: Path) -> str | None:
    if request.environment.built:
        return "the job has an environment of its own"
    # Libraries read variables at import, which a fork has behind it. CUDA reads this one when first used.
    if request.environment_variables.keys() - {"CUDA_VISIBLE_DEVICES"}:
        return "the job has environment_variables"
    if request.fields.get("distribution"):
        return "the job is distributed"
    return None if request.bundled else script_obstacle(request.command, code)


def script_obstacle(command: str, code: Path) -> str | None:
    """What rules a fork out before a user's script has run."""
    if not _is_plain_python(command, code):
        return "the command is more than `python FILE.py` or `python -m MODULE` with plain arguments"
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if any(path and not os.path.isabs(path) for path in paths) or (code / "matplotlibrc").exists():
        return "imports depend on the working directory"
    return None


def _is_plain_python(command: str, code: Path) -> bool:
    """Whether it is one call of the job's own code, with no shell syntax."""
    if not _PLAIN.fullmatch(plain := PLACEHOLDER.sub("%", command).strip()):
        return False
    try:
        program, *rest = shlex.split(plain)
    except ValueError:
        return False
    if program not in ("python", "python3"):
        return False
    match rest[rest[:1] == ["-u"] :]:
        case ["-m", module, *_] if re.fullmatch(r"[\w.]+", module):
            # A loaded module of that name would be run in its place.
            path, is_loaded = code.joinpath(*module.split(".")), module.partition(".")[0] in sys.modules
            return not is_loaded and (path.with_suffix(".py").is_file() or (path / "__main__.py").is_file())
        case [file, *_] if file.endswith(".py"):
            return (script := (code / file).resolve()).is_file() and script.is_relative_to(code.resolve())
    return False
