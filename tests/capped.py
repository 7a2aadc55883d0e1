"""Runs Python under a cap on memory and on CPU time."""

import os
import subprocess
import sys
import textwrap

from tests.project import python_path

_CAP = """
import resource, time
import psutil
used = psutil.Process().memory_info().vms, int(time.process_time())
resource.setrlimit(resource.RLIMIT_AS, (used[0] + {megabytes} * 10**6,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (used[1] + {seconds},) * 2)
"""


def capped(imports, body, *, megabytes, seconds, folder=None):
    """What it prints. The caps are on what `body` uses beyond `imports`."""
    program = "\n".join([imports, _CAP.format(megabytes=megabytes, seconds=seconds), textwrap.dedent(body)])
    variables = os.environ | {"PYTHONPATH": python_path(), "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=folder, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout.splitlines()
