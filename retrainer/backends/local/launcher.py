"""Gives a staged job its name and detaches its supervisor.

One process does both, so that whenever the flow is killed there is either no job or a supervised one.
"""

import gc
import os
import sys
from pathlib import Path

from retrainer.backends.local.locks import acquire
from retrainer.core.files import claim

NAME_TAKEN = 3


def main() -> int:
    staged, final, lock = map(Path, sys.argv[1:])
    acquire(staged / lock)
    if not claim(staged, final):
        return NAME_TAKEN
    if os.fork() == 0:
        # Most of a short job is imports, which make many objects and little garbage.
        gc.set_threshold(50_000)
        from retrainer.backends.local.supervisor import supervise

        os.chdir(final)
        supervise(final)
        # Skips unloading the heavy libraries, during which the lock would still be held.
        sys.stderr.flush()
        os._exit(0)
    return 0


if __name__ == "__main__":
    sys.exit(main())
