"""Runs a job whose distribution is pytorch under torchrun, with all its processes on this machine."""

import shlex
import shutil
import sys

from retrainer.core.records import JobRequest
from retrainer.core.spec.sections.train import PROCESSES

# torchrun's store would listen on every interface. It shares this one, which is there first.
# Its own ending buries the first failure's message under a traceback, and loses its exit code.
_LAUNCH = """
import socket, sys
from torch.distributed import TCPStore
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.run import main
listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
store = TCPStore("127.0.0.1", port, None, True, wait_for_workers=False, multi_tenant=True,
                 master_listen_fd=listener.detach())
try:
    main(["--master-addr=127.0.0.1", f"--master-port={port}", *sys.argv[1:]])
except ChildFailedError as error:
    code = error.get_first_failure()[1].exitcode
    sys.exit(code if code > 0 else 128 - code)
"""


def process_count(request: JobRequest) -> int:
    """What would be a node on Azure is more processes here."""
    nodes = request.fields.get("resources", {}).get("instance_count", 1)
    return int(nodes * (request.fields.get("distribution", {}).get(PROCESSES) or 1))


def under_torchrun(script: str, processes: int) -> tuple[str, dict[str, str]]:
    """The script that starts `script` in each process, and the variables that it needs."""
    flags = ["--nnodes=1", f"--nproc-per-node={processes}", "--max-restarts=0", "--no-python"]
    flags += ["--rdzv-backend=static", "--node-rank=0", "--local-addr=127.0.0.1"]
    # By a variable, since torchrun rewrites the dollar signs in its arguments.
    command = [shutil.which("bash") or "/bin/sh", "-c", 'eval "$RETRAINER_COMMAND"']
    variables = {
        "RETRAINER_COMMAND": script,
        "GLOO_SOCKET_IFNAME": "lo" if sys.platform == "linux" else "lo0",
        "NCCL_SOCKET_IFNAME": "lo",
        # Azure sets this too.
        "NODE_RANK": "0",
    }
    return shlex.join(["exec", "python", "-c", _LAUNCH, *flags, *command]), variables
