"""Makes a fork behave as a fresh interpreter would, from its start to its exit."""

import builtins
import gc
import importlib
import io
import os
import runpy
import signal
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from types import ModuleType

from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.core.base import cpython_private
from retrainer.core.base.processes import write_to


def run_as_main(
    argv: Sequence[str], folder: JobFolder, env: Mapping[str, str], adjust: Callable[[], None]
) -> int:
    """`argv` is `python`, perhaps `-u`, and a file or `-m` and a module, with their arguments."""
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    write_to(folder.log)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(line_buffering=True, write_through=True)
    os.chdir(folder.work)
    os.environ.clear()
    os.environ.update(env)
    # So that it is looked up again, after the script has had its say.
    tempfile.tempdir = None
    _reseed()
    adjust()
    code = _run(list(argv[1 + (argv[1] == "-u") :]))
    _finalise(folder.work)
    return code


def _reseed() -> None:
    """Or every fork would draw the same numbers. Python's own generator sees to itself."""
    if numpy := sys.modules.get("numpy.random"):
        numpy.seed()
    if torch := sys.modules.get("torch"):
        torch.default_generator.seed()


def _run(argv: list[str]) -> int:
    importlib.invalidate_caches()
    try:
        if argv[0] == "-m":
            sys.path.insert(0, os.getcwd())
            sys.argv = argv[1:]
            runpy.run_module(argv[1], run_name="__main__", alter_sys=True)
        else:
            file, main = Path(argv[0]).absolute(), ModuleType("__main__")
            sys.path.insert(0, str(file.resolve().parent))
            sys.argv, sys.modules["__main__"], main.__file__ = argv, main, str(file)
            vars(main)["__builtins__"] = builtins
            exec(compile(file.read_bytes(), str(file), "exec", dont_inherit=True), vars(main))
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            return (stop.code or 0) % 256
        print(stop.code, file=sys.stderr)
        return 1
    except BaseException as error:
        # Without this function's own frame.
        sys.excepthook(type(error), error.with_traceback(trace := error.__traceback__.tb_next), trace)  # type: ignore[union-attr]
        return 1
    return 0


def modules_from(folder: Path) -> list[str]:
    """The names of the loaded modules whose files are in it."""
    # Through __dict__, since asking a lazy module for an attribute would load it.
    files = {name: getattr(each, "__dict__", {}).get("__file__") for name, each in sys.modules.copy().items()}
    return [name for name, file in files.items() if str(file).startswith(str(folder))]


def _finalise(work: Path) -> None:
    """Python's own exit takes a second to unload the libraries. multiprocessing's forks end this way too."""
    cpython_private.run_exit_handlers()
    for name in {"__main__", *modules_from(work)}:
        sys.modules.pop(name, None)
    # Wrappers before the files under them. The parent's objects are frozen, and so not listed.
    for each in [each for each in reversed(gc.get_objects()) if issubclass(type(each), io.TextIOWrapper)]:
        with suppress(Exception):
            each.flush()
    gc.collect()
    for each in reversed(gc.get_objects()):
        if issubclass(type(each), io.BufferedWriter | io.BufferedRandom):
            with suppress(Exception):
                each.flush()
