"""Prefect's server, on a socket that the parent has opened."""

import socket
import sys

from retrainer.core.base.loopback import asgi_server
from retrainer.deployments.servers.guards import for_this_machine
from retrainer.deployments.servers.prefect_private import queue_sqlite_writers, server_app

if __name__ == "__main__":
    queue_sqlite_writers()
    prefect = server_app(ephemeral=sys.argv[2] == "temporary")
    server = asgi_server(for_this_machine(prefect), log_level="error", lifespan="on")
    server.run([socket.socket(fileno=int(sys.argv[1]))])
