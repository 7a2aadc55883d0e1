"""Runs a job's Python in a fork of a process that has imported MLflow and scikit-learn.

Those imports take most of a small job's time. guard/sitecustomize.py hands a process over to this server
when VARIABLE is set. Tests of processes, the quick start and the soak do without.
"""

import atexit
import importlib
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import contextmanager, suppress
from pathlib import Path

VARIABLE = "RETRAINER_TEST_WARM"
PRELOADED = ["retrainer.backends.local.mlflow_store.tracking_proxy", "mlflow.server.handlers"]
PRELOADED += [f"mlflow.store.{each}.sqlalchemy_store" for each in ("tracking", "model_registry")]


@contextmanager
def server(address):
    """Connections queue until its imports are done."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen(64)
        process = subprocess.Popen(
            [sys.executable, "-P", Path(__file__), str(listener.fileno())],
            env=os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    try:
        yield str(address)
    finally:
        process.kill()
        process.communicate()


def _serve(listener):
    from retrainer.backends.local.forkserver.preload import load_common, load_for

    for name in PRELOADED:
        importlib.import_module(name)
    importlib.import_module("sqlalchemy.orm").configure_mappers()
    load_common()
    load_for(["torch", "mlflow"])
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while listener in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            if os.fork() == 0:
                try:
                    listener.close()
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    _attend(client)
                finally:
                    os._exit(0)


def _attend(client):
    """Passes the exit code back, and ends the work if the process that it stands for is killed."""
    streams = socket.recv_fds(client, 1, 3)[1]
    with client.makefile("rb") as lines:
        asked = json.loads(lines.readline())
    # In this order, whoever has killed the client finds this process in the folder, or no work begins.
    os.chdir(asked["folder"])
    if select.select([client], [], [], 0)[0]:
        return
    if (worker := os.fork()) == 0:
        client.close()
        _become(streams, **asked)
    while not (ended := os.waitpid(worker, os.WNOHANG))[0]:
        if select.select([client], [], [], 0.01)[0]:
            os.kill(worker, signal.SIGKILL)
            # It may not have made its own group yet.
            with suppress(ProcessLookupError):
                os.killpg(worker, signal.SIGKILL)
    client.send(bytes([os.waitstatus_to_exitcode(ended[1]) % 256]))


def _become(streams, words, folder, variables):
    code = 0
    try:
        os.setsid()
        for number, stream in enumerate(streams):
            os.dup2(stream, number)
            os.close(stream)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        sys.path[:0] = [] if "-P" in words else [folder]
        sys.argv = words[words.index("-m") + 1 :]
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        code = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except BaseException:
        traceback.print_exc()
        code = 1
    finally:
        atexit._run_exitfuncs()
        sys.stdout.flush()
        os._exit(code)


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
