"""The two functions that Azure ML's inference server calls."""

from __future__ import annotations

import json
import os
from functools import lru_cache
from pathlib import Path
from typing import Any

from azureml_inference_server_http.api.aml_request import rawhttp
from azureml_inference_server_http.api.aml_response import AMLResponse

from ..common.files import SCHEMA_FILE
from ..scoring.scorer import Scorer
from .handler import handle_request


@lru_cache(maxsize=1)
def _scorer() -> Scorer:
    # Azure puts the model in a folder of its own below this one.
    found = min(Path(os.environ["AZUREML_MODEL_DIR"]).rglob("MLmodel"), key=lambda path: len(path.parts))
    return Scorer(found.parent, json.loads((Path(__file__).parents[2] / SCHEMA_FILE).read_bytes()))


def init() -> None:
    _scorer()


@rawhttp  # type: ignore[untyped-decorator]
def run(request: Any) -> Any:
    status, content = handle_request(_scorer(), request.get_data(), request.headers.get("Content-Type", ""))
    return AMLResponse(content, status, {"Content-Type": "application/json"})
