"""A local online endpoint's process, which outlives whatever started it."""

import errno
import os
import signal
import socket
import subprocess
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

HOST = "127.0.0.1"
# For the requests in hand when it is stopped.
GRACE_SECONDS = 20


def listen_on(port: int) -> socket.socket | None:
    """None if that port cannot be had."""
    try:
        listener = socket.create_server((HOST, port), backlog=2048)
    except OSError as error:
        if error.errno not in (errno.EADDRINUSE, errno.EACCES):
            raise
        return None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def start(folder: EndpointFolder, listener: socket.socket) -> None:
    """Connections queue until its models have loaded."""
    lock = acquire(folder.lock)
    try:
        folder.pid_file.unlink(missing_ok=True)
        with folder.log.open("wb") as log:
            subprocess.call(
                [
                    sys.executable,
                    "-P",
                    "-m",
                    __name__,
                    folder.layout.home,
                    folder.name,
                    str(listener.fileno()),
                ],
                cwd=folder.path,
                env=inherited_env(folder.layout.withheld_env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock, listener.fileno()],
                start_new_session=True,
            )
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
    import uvicorn

    from retrainer.backends.local.endpoints.routes import Routes

    config = uvicorn.Config(
        Routes(folder).app(),
        # uvloop lets a child inherit the lock and the socket.
        loop="asyncio",
        lifespan="on",
        log_level="warning",
        access_log=False,
        server_header=False,
        # A client that reuses a connection just as it is closed loses a request. Most give up sooner.
        timeout_keep_alive=300,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


if __name__ == "__main__" and os.fork() == 0:
    _serve(EndpointFolder(Layout(Path(sys.argv[1])), "online", sys.argv[2]), int(sys.argv[3]))
