"""Keeps requests to our own loopback servers away from a configured HTTP proxy."""

import os


def no_proxy_with_loopback() -> str:
    others = os.environ.get("no_proxy") or os.environ.get("NO_PROXY")
    return f"{others},127.0.0.1" if others else "127.0.0.1"
