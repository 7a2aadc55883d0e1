"""What a supervisor holds while it sees a job through: the state on disk, and what is running."""

import time

from retrainer.backends.local.compute import take_slot
from retrainer.backends.local.state.job_folder import JobFolder
from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.supervision.execution import Execution, Runner
from retrainer.core.records import JobState

POLL_SECONDS = 0.05


class TerminatedError(Exception):
    def __str__(self) -> str:
        return "it was told to end, as at a shutdown"


class SupervisorContext:
    def __init__(self, folder: JobFolder, layout: Layout) -> None:
        self.folder, self.layout = folder, layout
        self.state = folder.state()
        self.runner = Runner(layout, folder)
        # By trial number. A plain job's one command is 0.
        self.running: dict[int, Execution] = {}
        self.terminated = False

    def is_cancelled(self) -> bool:
        return self.folder.cancel_marker.exists()

    def pause(self) -> None:
        time.sleep(POLL_SECONDS)
        self.runner.reap_orphans()
        if self.terminated or self.runner.tracker.has_lost_its_server():
            raise TerminatedError

    def await_slot(self) -> int | None:
        """None if the job is cancelled first."""
        while not self.is_cancelled():
            if (slot := take_slot(self.layout, self.runner.request.compute)) is not None:
                return slot
            self.pause()
        return None

    def see_through(self, execution: Execution) -> JobState:
        """For a command that runs by itself."""
        self.running[0] = execution
        while (ended := self.finished(execution)) is None:
            if self.is_cancelled():
                execution.cancel()
            self.pause()
        self.running.clear()
        return ended

    def finished(self, execution: Execution) -> JobState | None:
        """None while it runs. The state follows a command that starts again in a new MLflow run."""
        old, ended = execution.run_id, execution.finished()
        if (new := execution.run_id) != old:
            trials = [
                e.model_copy(update={"run_id": new}) if e.run_id == old else e for e in self.state.trials
            ]
            self.update(trials=tuple(trials), run_id=self.state.run_id if trials else new)
        return ended

    def update(self, **changes: object) -> None:
        self.state = self.state.model_copy(update=changes)
        self.folder.write_state(self.state)
