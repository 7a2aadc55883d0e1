"""Fetches a job's input from the web."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from retrainer.core.base.errors import UsageError
from retrainer.core.records.formatting import without_secrets


def download(url: str, folder: Path, key: str) -> Path:
    """`key` is the file's key that named it."""
    import httpx

    try:
        name = re.sub(r"[/\0]|^\.", "_", unquote(urlsplit(url).path.rpartition("/")[2]))[-200:]
        path = folder / (name or "file")
        with httpx.stream("GET", url, follow_redirects=True, timeout=30) as reply, path.open("wb") as file:
            if reply.is_success:
                file.writelines(reply.iter_bytes())
                return path
            why = f"the server answered {reply.status_code}"
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        why = type(error).__name__
    raise UsageError(
        f"{key} is {without_secrets(url)}, which could not be fetched: {why}.",
        f"Give a copy on this machine: --set {key}=PATH",
    )
