"""Runs the commands and programs that come a line at a time, with whichever retrainer is on the path."""

import io
import json
import os
import runpy
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout


def carry_out(folder, variables, words=None, program=None):
    os.chdir(folder)
    os.environ.update(variables)
    try:
        if program:
            exec(program, {"__name__": "program"})
        else:
            sys.argv = ["retrainer", *words]
            runpy.run_module("retrainer", run_name="__main__")
    except SystemExit as stop:
        return stop.code or 0
    except Exception:
        traceback.print_exc()
        return "a traceback"
    return 0


if __name__ == "__main__":
    # What a command starts must not hold these.
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    for line in requests:
        with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
            code = carry_out(**json.loads(line))
        print(json.dumps([code, output.getvalue(), errors.getvalue()]), file=replies, flush=True)
