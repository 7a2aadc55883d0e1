"""First on the path of every process that a release starts. It notes whose code each one runs."""

import json
import os
import signal
import sys
from pathlib import Path

TESTS = Path(__file__).parents[2]
LOG = os.environ["RETRAINER_TEST_WITNESS"]
PATH = os.environ["PYTHONPATH"].split(os.pathsep)
PACKAGES = tuple(os.path.join(folder, "retrainer", "") for folder in PATH)
WARM = "RETRAINER_TEST_WARM"
SCORERS = ("retrainer_training.predict", "retrainer_training.serving.")
checkpoints = []


def note_code(event, args):
    if event == "exec" and (file := getattr(args[0], "co_filename", "")).startswith(PACKAGES):
        with open(LOG, "a") as log:
            print(json.dumps([os.getpid(), file]), file=log)


def die_in_second_checkpoint(event, args):
    """Leaves one whole checkpoint behind, however fast the machine is."""
    if event == "os.rename" and "checkpoints" in str(args[1]) and str(args[1]).endswith(".npz"):
        checkpoints.append(args[1])
        if len(checkpoints) == 2:
            os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "sitecustomize":
    # This file hides the one that holds a process to loopback.
    guard = TESTS / "guard/sitecustomize.py"
    # The tests' warm server would run today's `retrainer`. These it takes from the current folder,
    # which holds the release's copy.
    may_be_warm = any(word.startswith(SCORERS) for word in sys.orig_argv[2:4])
    withheld = None if may_be_warm else os.environ.pop(WARM, None)
    exec(compile(guard.read_text(), guard, "exec"), {"__name__": __name__, "__file__": str(guard)})
    os.environ.update({WARM: withheld} if withheld else {})
    sys.addaudithook(note_code)
    sys.addaudithook(die_in_second_checkpoint)
