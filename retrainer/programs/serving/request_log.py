"""Logs the rows of each request that an endpoint answers. Nothing here fails a request."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd

from ..portable.cells.images import content_hash
from ..scoring.prediction_log import OWN, Logging
from ..scoring.predictions import PREDICTION
from ..scoring.scorer import Scorer

_DELAY_SECONDS = 0.5
_WARNING_SECONDS = 60


class RequestLog:
    """A request that asks only for labels would take twice as long if it also waited for probabilities.

    So its rows are logged as they were answered, and again a moment later, when the probabilities of many
    requests are worked out at once. Of two rows with one key, the later one counts.
    """

    def __init__(
        self, logging: Logging, scorer: Scorer, write: Callable[[list[dict[str, str]]], object]
    ) -> None:
        self._logging, self._scorer, self._write = logging, scorer, write
        self._waiting: list[tuple[pd.DataFrame, list[dict[str, str]]]] = []
        self._lock, self._warned = threading.RLock(), -float("inf")

    def add(self, sent: pd.DataFrame, typed: pd.DataFrame, answers: pd.DataFrame) -> None:
        """`sent` is the request's table, and `typed` is what the model was given."""
        with self._never_failing():
            logging, names = self._logging, [str(name) for name in sent.columns]
            own = logging.found_in(names)
            # A key keeps its spelling, whatever the model makes of it.
            columns = {
                name: typed[name] for name in typed.columns if name not in logging.key or name not in own
            }
            columns.update({n: sent.iloc[:, names.index(own[n])] for n in own if n not in columns})
            columns.update({name: typed[name].map(content_hash) for name in self._scorer.images})
            rows = _with([logging.stamp(time.time())] * len(typed), columns)
            rows = _with(rows, {OWN + str(name): answers[name] for name in answers.columns})
            can_be_joined = logging.key and all(name in columns for name in logging.key)
            with self._lock:
                self._write(rows)
                if can_be_joined and answers.shape[1] == 1 and self._scorer.gives_probabilities:
                    self._waiting.append((typed, rows))
                    if len(self._waiting) == 1:
                        threading.Timer(_DELAY_SECONDS, self._add_probabilities).start()

    def _add_probabilities(self) -> None:
        with self._lock:
            waiting, self._waiting = self._waiting, []
        with self._never_failing():
            answers = self._scorer.table(pd.concat([typed for typed, _ in waiting], ignore_index=True))
            rated = {OWN + str(name): answers[name] for name in answers.columns if name != PREDICTION}
            rows = _with([row for _, each in waiting for row in each], rated)
            with self._lock:
                self._write(rows)

    @contextmanager
    def _never_failing(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if time.monotonic() - self._warned > _WARNING_SECONDS:
                self._warned = time.monotonic()
                # The text of any other error may quote a row.
                why = error.strerror if isinstance(error, OSError) else type(error).__name__
                print(f"Predictions could not be logged: {why}", file=sys.stderr, flush=True)


def _with(rows: list[dict[str, str]], columns: dict[str, pd.Series[Any]]) -> list[dict[str, str]]:
    cells = zip(*(map(_cell, each.tolist()) for each in columns.values()))
    return [{**row, **dict(zip(columns, more))} for row, more in zip(rows, cells)] if columns else rows


def _cell(value: Any) -> str:
    return "" if value is None or value != value else str(value)
