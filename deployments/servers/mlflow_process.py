"""MLflow's server, on a socket that the parent has opened. It takes 400 MB, so it waits for a visitor."""

import os
import runpy
import select
import sys

if __name__ == "__main__":
    # MLflow starts uvicorn in another process, which inherits no other descriptor.
    os.dup2(int(sys.argv.pop(1)), 0)
    select.select([0], [], [])
    sys.argv.append("--uvicorn-opts=--fd 0")
    runpy.run_module("mlflow", run_name="__main__", alter_sys=True)
