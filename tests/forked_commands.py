"""Runs a command in a fork of a process that has done its imports, so that a kill lands in its work."""

import multiprocessing
import os
import sys

PRELOADED = [
    *("retrainer.cli.main", "retrainer.flows", "retrainer.backends.azure.workspace", "sqlalchemy", "psycopg"),
    *("retrainer.core.report.plots", "retrainer.core.lifecycle.holdout_scoring", "sklearn.ensemble"),
    "retrainer.programs.prepare.pipeline",
]


def start(folder, log, *words):
    """Prefect's settings are those of the environment at the first call."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    log.write_text("")
    process = context.Process(target=_main, args=(folder, log, [*map(str, words)], dict(os.environ)))
    process.start()
    return process


def _main(folder, log, words, variables):
    from retrainer.cli.main import main

    os.chdir(folder)
    os.environ.clear()
    # See guard/sitecustomize.py.
    os.environ.update({name: value for name, value in variables.items() if name != "AZUREML_CURRENT_CLOUD"})
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["retrainer", *words]
    main()
