"""Answers one request. Both workspaces call this, so a client sees the same from each."""

from __future__ import annotations

import json
import math
import traceback
import warnings
from functools import lru_cache
from typing import Any

import numpy as np

from ..common.errors import InputError
from ..scoring.predictions import PREDICTION
from ..scoring.scorer import Scorer
from .ipc import error_response
from .request_log import RequestLog
from .request_parsing import body_of
from .request_types import typed_rows


def handle_request(
    scorer: Scorer, raw: bytes, content_type: str, log: RequestLog | None = None
) -> tuple[int, bytes]:
    """A status and JSON. It never raises."""
    try:
        body = body_of(raw, content_type.partition(";")[0].strip().lower())
        rows, notes = typed_rows(scorer, body)
        for note in notes:
            _log_once(note)
        with warnings.catch_warnings():
            # A file's reader notes such a cell and goes on. A client would never see the note.
            warnings.filterwarnings("error", "Column .* should hold")
            table = scorer.table(rows, probabilities=body.probabilities)
        columns = {str(name): [*map(_plain, table[name].tolist())] for name in table.columns}
        answers = columns[PREDICTION]
        if body.index is not None:
            columns = {"index": body.index, **columns}
        if body.probabilities or body.index is not None:
            answers = [dict(zip(columns, row)) for row in zip(*columns.values())]
        document = {"predictions": answers, **({"warnings": notes} if notes else {})}
        content = json.dumps(answers if body.bare else document, default=str).encode()
        if log and body.log:
            log.add(body.rows, rows, table)
        return 200, content
    except InputError as error:
        return 400, error_response(400, str(error))
    except UserWarning as warning:
        return 400, error_response(400, str(warning).replace("count as blank", "cannot be read")[:500])
    except Exception as error:
        traceback.print_exc()
        # As MLflow does: a model that loaded and passed its check most often fails on what it was sent.
        return 400, error_response(400, f"The model could not score these rows: {str(error)[:500]}")


@lru_cache(maxsize=None)
def _log_once(note: str) -> None:
    print(f"Warning: {note}", flush=True)


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
