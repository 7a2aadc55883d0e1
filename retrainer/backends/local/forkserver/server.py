"""Holds the imports, and forks once for each call. It fits nothing and opens no database itself."""

import gc
import os
import pickle
import select
import socket
import traceback
from contextlib import suppress
from functools import partial

from retrainer.backends.local.forkserver.client import BEGUN
from retrainer.backends.local.forkserver.preload import load_common
from retrainer.core.base.processes import fork
from retrainer.core.errors import explain

IDLE_SECONDS = 300


def main() -> None:
    line = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    load_common()
    while select.select([line], [], [], IDLE_SECONDS)[0]:
        if not (received := socket.recv_fds(line, 1, 1)[1]):
            break
        with socket.socket(fileno=received[0]) as caller:
            fork(partial(_answer, caller), [caller.fileno()])
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass


def _answer(caller: socket.socket) -> None:
    os.setsid()
    with caller.makefile("rb") as asked:
        function, args = pickle.load(asked)
    # This fails if the caller has died meanwhile, and then nothing is done in its name.
    caller.sendall(BEGUN)
    try:
        reply = pickle.dumps((function(*args), None))
    except Exception as error:
        # A foreign error may not survive pickling, and its causes never do.
        reply = pickle.dumps((None, explain(error) or RuntimeError(traceback.format_exc())))
    caller.sendall(reply)


if __name__ == "__main__":
    # Imports make many objects and little garbage.
    gc.set_threshold(100_000)
    main()
    # Skips unloading the libraries.
    os._exit(0)
