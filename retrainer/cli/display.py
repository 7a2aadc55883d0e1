"""Shows a run as it goes, on standard error: live on a terminal, as plain lines elsewhere."""

import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.spinner import Spinner
from rich.table import Column, Table
from rich.text import Text

from retrainer.cli.output import clean, note, tell
from retrainer.core.base.events import Event, Note, Output, StepChanged, listening, steps_of_a_run
from retrainer.core.records import Job
from retrainer.core.records.formatting import describe_inputs
from retrainer.core.records.jobs import JobChanged, JobStarted

SHOWN_TRIALS = 8
SHOWN_LOG_LINES = 5


@contextmanager
def showing_progress() -> Iterator[None]:
    console = Console(file=sys.stderr)
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        with listening(PlainLines()):
            yield
        return
    board = Board(console)
    with Live(board, console=console, refresh_per_second=8, redirect_stdout=False), listening(board.update):
        try:
            yield
        finally:
            board.ended = True


class PlainLines:
    def __init__(self) -> None:
        self._job = ("", "")

    def __call__(self, event: Event) -> None:
        if isinstance(event, Note):
            note(event.text)
        elif isinstance(event, Output):
            for line in clean(event.text).splitlines():
                tell(f"  | {line}")
        elif isinstance(event, StepChanged):
            state = {"running": "started", "done": "done", "failed": "failed"}[event.state]
            tell(f"{event.step}: {state}{f', {event.detail}' if event.detail else ''}")
        elif isinstance(event, JobChanged) and (event.job.name, event.job.status) != self._job:
            self._job = event.job.name, event.job.status
            tell(f"  job {event.job.name}: {event.job.status}")
            if isinstance(event, JobStarted) and event.job.url:
                tell(f"  {event.job.url}")


class Board:
    def __init__(self, console: Console) -> None:
        self.ended = False
        self._console = console
        self._steps: dict[str, StepChanged] = {}
        self._began: dict[str, float] = {}
        self._took: dict[str, float] = {}
        self._job: Job | None = None
        self._log: deque[str] = deque(maxlen=SHOWN_LOG_LINES)
        self._spinner = Spinner("dots" if console.encoding.startswith("utf") else "line", style="cyan")

    def update(self, event: Event) -> None:
        if isinstance(event, Note):
            self._console.print(Text(clean(f"Note: {event.text}"), style="yellow"))
        elif isinstance(event, Output):
            lines = clean(event.text).splitlines()
            self._log.extend(lines)
            # The trainer's notes would otherwise scroll by unread.
            for line in lines:
                if line.startswith("Note: "):
                    self._console.print(Text(line, style="yellow"))
        elif isinstance(event, JobChanged):
            self._job = event.job
            if isinstance(event, JobStarted) and event.job.url:
                self._console.print(
                    Text(clean(f"{event.job.name}: {event.job.url}"), style="dim"), soft_wrap=True
                )
        elif isinstance(event, StepChanged):
            began = self._began.setdefault(event.step, time.monotonic())
            self._took[event.step] = time.monotonic() - began
            self._steps[event.step] = event
            self._job = None
            self._log.clear()

    def __rich__(self) -> RenderableType:
        steps = Table.grid(padding=(0, 1))
        steps.add_column(width=1)
        steps.add_column(width=17)
        steps.add_column(width=5, justify="right", style="dim")
        steps.add_column(overflow="fold")
        job = self._job
        # Those that not every run has, once they begin.
        for name in dict.fromkeys([*steps_of_a_run(), *self._steps]):
            step = self._steps.get(name)
            if step is None:
                steps.add_row("", Text(name, style="dim"))
            elif step.state == "running":
                doing = f"{job.name} {job.status}" if job else ""
                steps.add_row(
                    self._spinner, name, f"{time.monotonic() - self._began[name]:.0f}s", Text(doing)
                )
            else:
                steps.add_row(self._mark(step), name, f"{self._took[name]:.0f}s", Text(clean(step.detail)))
        if not self._steps:
            return Group() if self.ended else Group(Text("Starting Prefect...", style="dim"), steps)
        lines = [Text(line, style="dim", no_wrap=True, overflow="ellipsis") for line in tuple(self._log)]
        return Group(steps, Padding(_trials(job) if job and job.trials else Group(*lines), (0, 2)))

    def _mark(self, step: StepChanged) -> Text:
        done, failed = "✓✗" if self._console.encoding.startswith("utf") else "+x"
        return Text(done, style="green") if step.state == "done" else Text(failed, style="red")


def _trials(job: Job) -> RenderableType:
    sweep = job.parts["sweep"]
    scores = [trial.score for trial in job.trials if trial.score is not None]
    best = (max if sweep["goal"] == "maximize" else min)(scores, default=None)
    table = Table("trial", "status", Column(Text(sweep["metric"])), "inputs", box=None, pad_edge=False)
    for number, trial in list(enumerate(job.trials))[-SHOWN_TRIALS:]:
        score = "" if trial.score is None else f"{trial.score:.4f}"
        status = "preempted" if trial.preempted else trial.status
        style = "red" if status == "failed" else "green" if score and trial.score == best else ""
        inputs = Text(clean(describe_inputs(trial.inputs)), no_wrap=True, overflow="ellipsis")
        table.add_row(str(number), status, score, inputs, style=style)
    ended = sum(trial.status not in ("queued", "running") for trial in job.trials)
    progress = f"{ended} of {sweep['max_total_trials']} trials done" + (
        "" if best is None else f", best {best:.4f}"
    )
    return Group(Text(), Text(progress), table)
