"""On PYTHONPATH during tests, so that every Python process they start is held to loopback."""

import gc
import ipaddress
import os
import sys

WARMED = (
    "retrainer.backends.local.supervision.launcher",
    "retrainer.backends.local.forkserver.server",
    "retrainer_training.",
    "inference_host",
)


def is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    if host in (None, "", "localhost"):
        return True
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def refuse_outside(event, args):
    if event in ("socket.connect", "socket.sendto") and isinstance(args[1], tuple):
        host = args[1][0]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        host = args[0]
    else:
        return
    if not is_loopback(host):
        # Libraries swallow errors from telemetry, so the attempt is also written down.
        with open(os.environ["RETRAINER_TEST_GUARD_LOG"], "a") as log:
            print(event, host, sys.argv, file=log)
        raise OSError(f"tests may not reach {host}")


def hand_over(address):
    """To tests/warm.py."""
    import json
    import socket

    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"."], [0, 1, 2])
        asked = {"words": sys.orig_argv, "folder": os.getcwd(), "variables": dict(os.environ)}
        server.sendall(json.dumps(asked).encode() + b"\n")
        os._exit((server.recv(1) or b"\x01")[0])


if __name__ == "sitecustomize":
    # Never from a built environment, whose own packages are the point.
    prefix, _, address = os.environ.get("RETRAINER_TEST_WARM", "").rpartition("|")
    if prefix == sys.prefix and any(word.startswith(WARMED) for word in sys.orig_argv[2:4]):
        hand_over(address)
    # The SDK leaves its cloud's name here. A child that has not been told of that cloud would look it up.
    if os.environ.get("AZUREML_CURRENT_CLOUD") == "StandIn":
        del os.environ["AZUREML_CURRENT_CLOUD"]
    sys.addaudithook(refuse_outside)
    # Importing MLflow is most of the suite's time, and collecting garbage is a quarter of that.
    gc.set_threshold(200_000)
