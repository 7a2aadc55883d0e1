"""Makes an expected failure one entry in Prefect's log.

A step logs its own error. Prefect would repeat it with a traceback for the task and for the flow, and twice
more as their states. Any error that is not ours is left as Prefect logs it.
"""

import logging
from collections import deque

from retrainer.core.errors import RetrainerError

_FINISHED = "Finished in state Failed"


class _Once(logging.Filter):
    def __init__(self) -> None:
        super().__init__()
        # Each with its flow run. Prefect hands the flow a copy of a task's error.
        self._logged: deque[tuple[object, str]] = deque(maxlen=8)

    def filter(self, record: logging.LogRecord) -> bool:
        error, run = record.exc_info and record.exc_info[1], getattr(record, "flow_run_id", None)
        causes = [cause for its_run, cause in tuple(self._logged) if its_run == run]
        if isinstance(error, RetrainerError):
            if error.cause in causes:
                return False
            self._logged.append((run, error.cause))
            record.msg, record.args, record.exc_info = str(error), (), None
        elif str(record.msg).startswith(_FINISHED):
            # The state's message is quoted there.
            said = str(record.msg).replace("\\", "")
            if any(cause.partition("\n")[0].replace("\\", "") in said for cause in causes):
                record.msg = _FINISHED
        return True


def install() -> None:
    once = _Once()
    for name in ("prefect.flow_runs", "prefect.task_runs"):
        logging.getLogger(name).addFilter(once)
