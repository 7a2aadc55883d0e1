"""The two functions that Azure ML's inference server calls."""

from __future__ import annotations

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

import pandas as pd
from azureml_inference_server_http.api.aml_request import rawhttp
from azureml_inference_server_http.api.aml_response import AMLResponse

from ..common.files import LOGGING_FILE, SCHEMA_FILE
from ..scoring.prediction_log import Logging
from ..scoring.scorer import Scorer
from .handler import handle_request
from .ipc import COLLECTION
from .request_log import RequestLog

_CODE = Path(__file__).parents[2]
# The collector stores anything over 4 MB in another way.
_CELLS_AT_ONCE = 20_000


@lru_cache(maxsize=1)
def _scorer() -> Scorer:
    # Azure puts the model in a folder of its own below this one.
    found = min(Path(os.environ["AZUREML_MODEL_DIR"]).rglob("MLmodel"), key=lambda path: len(path.parts))
    return Scorer(found.parent, json.loads((_CODE / SCHEMA_FILE).read_bytes()))


@lru_cache(maxsize=1)
def _log() -> RequestLog | None:
    if (logging := Logging.read(_CODE / LOGGING_FILE)) is None:
        return None
    try:
        from azureml.ai.monitoring import Collector

        collector = Collector(name=COLLECTION)
    except Exception as error:
        # An environment of the user's own may lack the package. The endpoint must answer all the same.
        print(f"Predictions cannot be logged: {error}", flush=True)
        return None

    def collect(rows: list[dict[str, str]]) -> None:
        step = max(1, _CELLS_AT_ONCE // len(rows[0]))
        for start in range(0, len(rows), step):
            collector.collect(pd.DataFrame(rows[start : start + step]))

    return RequestLog(logging, _scorer(), collect)


def init() -> None:
    _scorer().load_weights()
    _log()


@rawhttp  # type: ignore[untyped-decorator]
def run(request: Any) -> Any:
    content_type = request.headers.get("Content-Type", "")
    status, content = handle_request(_scorer(), request.get_data(), content_type, _log())
    return AMLResponse(content, status, {"Content-Type": "application/json"})
