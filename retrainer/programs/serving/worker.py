"""One instance of a local deployment: answers what comes down its standard input, until that closes."""

from __future__ import annotations

import gc
import io
import json
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..common.files import LOGGING_FILE, SCHEMA_FILE
from .ipc import HEADER

_LONGEST_LOG = 20_000_000


class _Log(io.FileIO):
    """Starts afresh when it is long. On a full disk a line is lost, and not the request that printed it."""

    def write(self, data: Any) -> int:
        with suppress(OSError):
            if os.fstat(self.fileno()).st_size > _LONGEST_LOG:
                self.truncate(0)
            super().write(data)
        return len(data)


def main() -> None:
    # Whatever the model prints or reads must not touch the pipes.
    asked, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr = io.TextIOWrapper(
        _Log(2, "w", closefd=False), "utf-8", "replace", write_through=True
    )
    from ..scoring.prediction_log import HourlyFiles, Logging
    from ..scoring.scorer import Scorer
    from .handler import handle_request
    from .request_log import RequestLog

    scorer = Scorer(Path(sys.argv[1]), json.loads(Path(SCHEMA_FILE).read_bytes()))
    scorer.load_weights()
    logging = Logging.read(Path(LOGGING_FILE))
    log = RequestLog(logging, scorer, HourlyFiles(logging).append) if logging else None
    # Or a large request would set off collections that go through every library's objects.
    gc.freeze()
    status, content = 200, b""
    while True:
        replies.write(HEADER.pack(status, len(content)) + content)
        replies.flush()
        if len(header := asked.read(HEADER.size)) < HEADER.size:
            return
        content_type, body = map(asked.read, HEADER.unpack(header))
        status, content = handle_request(scorer, body, content_type.decode(), log)


if __name__ == "__main__":
    main()
