"""A local online endpoint's process, which outlives whatever started it."""

import os
import signal
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

from retrainer.backends.local.endpoints.state import EndpointFolder
from retrainer.backends.local.envs.resolve import inherited_env
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.locks import acquire, is_held
from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import damaged
from retrainer.core.base.loopback import asgi_server
from retrainer.core.base.processes import python_module, spawn

# For the requests in hand when it is stopped.
GRACE_SECONDS = 20


def start(folder: EndpointFolder, listener: socket.socket) -> None:
    """Connections queue until its models have loaded."""
    lock = acquire(folder.lock)
    try:
        folder.pid_file.unlink(missing_ok=True)
        argv = python_module(__name__, folder.layout.home, folder.name, listener.fileno())
        env = inherited_env(folder.layout.withheld_env)
        spawn(argv, env, folder.log, cwd=folder.path, descriptors=[lock, listener.fileno()]).wait()
    finally:
        os.close(lock)


def stop(folder: EndpointFolder) -> None:
    began, asked = time.monotonic(), False
    while is_held(folder.lock):
        overdue = time.monotonic() - began > GRACE_SECONDS + 5
        if overdue or not asked:
            # A server that has only just started has not written the file yet.
            with suppress(FileNotFoundError, ValueError, psutil.Error):
                process = psutil.Process(int(folder.pid_file.read_bytes()))
                # An id that was cut short is another process's.
                if folder.lock.resolve() in (Path(each.path) for each in process.open_files()):
                    process.send_signal(signal.SIGKILL if overdue else signal.SIGTERM)
                    asked = True
        if overdue and not asked:
            raise damaged(folder.pid_file, f"End the process that has {folder.lock} open.")
        time.sleep(0.05)


def _serve(folder: EndpointFolder, descriptor: int) -> None:
    write_atomically(folder.pid_file, str(os.getpid()))
    # Imported here because a command that only starts or stops the server needs no Starlette.
    from retrainer.backends.local.endpoints.routes import Routes

    server = asgi_server(
        Routes(folder).app(),
        # uvloop lets a child inherit the lock and the socket.
        loop="asyncio",
        lifespan="on",
        log_level="warning",
        # A client that reuses a connection just as it is closed loses a request. Most give up sooner.
        timeout_keep_alive=300,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    server.run([socket.socket(fileno=descriptor)])


if __name__ == "__main__" and os.fork() == 0:
    _serve(EndpointFolder(Layout(Path(sys.argv[1])), "online", sys.argv[2]), int(sys.argv[3]))
