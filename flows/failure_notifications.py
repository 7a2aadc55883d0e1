"""Tells the world how a run ended."""

from collections.abc import Iterator
from contextlib import contextmanager

from prefect.runtime import flow_run

from retrainer.core.errors import explain
from retrainer.core.events import listening
from retrainer.core.notifications import RETRAINING, Notification, failure_notification, result_notification
from retrainer.core.result import RunResult
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.notify import Notify
from retrainer.tasks.runtime.cancellation import is_cancelled
from retrainer.tasks.runtime.notifications import send_notification
from retrainer.tasks.runtime.step import flow_run_url, log_to_prefect, this_run


def told(spec: Spec, result: RunResult) -> RunResult:
    if news := result_notification(spec.name, result, this_run().id):
        _tell(news, spec.notify)
    return result


@contextmanager
def notify_on_failure(name: str, notify: Notify, doing: str = RETRAINING) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not is_cancelled():
            # A foreign error's text may hold a secret.
            expected = explain(error)
            cause = expected.summary if expected else f"{type(error).__name__}."
            _tell(failure_notification(name, cause, f"{this_run().id} {flow_run.run_count}", doing), notify)
        raise


def _tell(news: Notification, notify: Notify) -> None:
    with listening(log_to_prefect):
        send_notification(news, notify, this_run().id, flow_run_url())
