"""Starts the real launcher in a fork of a process that has imported MLflow and scikit-learn.

Those imports take most of a small job's time. Tests of processes, and commands that tests start, do without.
"""

import multiprocessing
import os
import subprocess
import sys
from multiprocessing import resource_tracker

DEVNULL = subprocess.DEVNULL

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        *("retrainer.backends.local.supervisor", "retrainer.backends.local.tracking_server", "tests.warm"),
        *("mlflow.store.tracking.sqlalchemy_store", "mlflow.sklearn", "sklearn.ensemble", "sklearn.impute"),
    ]
)


def call(words, *, env, stdout, **_):
    """As `subprocess.call` on the launcher."""
    process = _CONTEXT.Process(target=_launch, args=([str(word) for word in words[-3:]], env, stdout.name))
    process.start()
    process.join()
    return process.exitcode


def _launch(arguments, variables, log):
    from retrainer.backends.local.launcher import main

    os.setsid()
    # A job's fork closes what it inherits, so it must start a tracker of its own.
    resource_tracker._resource_tracker._fd = resource_tracker._resource_tracker._pid = None
    os.environ.clear()
    os.environ.update(variables)
    for stream in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream)
    sys.argv[1:] = arguments
    sys.exit(main())
