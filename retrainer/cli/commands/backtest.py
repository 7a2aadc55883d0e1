"""`backtest`."""

from typing import TYPE_CHECKING, Annotated

import typer

from retrainer.cli.options import DEFAULT_SPEC, AsJson, Overrides, SpecFile, open_connection, with_rows
from retrainer.cli.output import interruptible, note, print_json, print_table, say, tell
from retrainer.core.errors import UsageError

if TYPE_CHECKING:
    from retrainer.core.backtest.results import Backtest, Retrain
    from retrainer.core.base.events import Event


def backtest(
    context: typer.Context,
    time: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="When a row is from. The default is split.time.")
    ] = None,
    every: Annotated[
        str, typer.Option(metavar="LENGTH", help="The time between retrains. For a forecast, its horizon.")
    ] = "2mo",
    periods: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="How many retrains.")] = 9,
    spec: SpecFile = DEFAULT_SPEC,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Replay the spec over its data's history, beside always shipping and never retraining."""
    from retrainer.core.backtest import replay
    from retrainer.core.base.events import listening
    from retrainer.core.lifecycle.preflight import check_spec
    from retrainer.core.spec import load_spec
    from retrainer.core.workspace.state_folder import connection_for

    replay.check_replayable(load_spec(spec, overrides or ()))
    loaded = load_spec(spec, overrides or (), "local")
    if (column := time or loaded.time_column) is None:
        raise UsageError("A backtest needs the column that says when a row is from.", "Add --time COLUMN.")
    check_spec(loaded)
    connection = connection_for(loaded)
    home = replay.scratch_home(connection.home)
    place, progress = open_connection(connection.model_copy(update={"home": home})), _Progress(periods)
    source = context.get_parameter_source("every")
    pause = None if loaded.forecasting and source and source.name == "DEFAULT" else every
    advice = "Run this again to go on: finished periods and jobs are kept."
    with interruptible(advice), listening(progress.event), with_rows(loaded) as taken:
        result = replay.backtest(place, home, taken, column, pause, periods, progress.period)
    if as_json:
        print_json(result)
    else:
        _summarise(result)


class _Progress:
    """A line on standard error for each period and each job. A note is shown once, however often it comes."""

    def __init__(self, count: int) -> None:
        self._count, self._notes = count, set[str]()

    def period(self, number: int, period: "Retrain | None", metric: str) -> None:
        state = "started"
        if period:
            scores = ", ".join(f"{policy} {_number(score)}" for policy, score in period.scores.items())
            state = f"{period.outcome}; {period.unscored or f'{metric} {scores}'}"
        tell(f"period {number + 1} of {self._count}: {state}")

    def event(self, event: "Event") -> None:
        from retrainer.core.base.events import Note
        from retrainer.core.records.jobs import JobStarted

        if isinstance(event, JobStarted):
            tell(f"  job {event.job.name}")
        elif isinstance(event, Note) and event.text not in self._notes:
            self._notes.add(event.text)
            note(event.text)


def _summarise(result: "Backtest") -> None:
    rows = [
        [
            each.start,
            each.outcome,
            each.fits,
            each.rows,
            *(_number(each.scores.get(name)) for name in result.policies),
        ]
        for each in result.periods
    ]
    rows.append([f"mean {result.metric}", "", "", "", *map(_number, result.policies.values())])
    rows.append(["fits", "", "", "", *result.fits.values()])
    say()
    print_table(("retrained at", "outcome", "fits", "rows scored", *result.policies), rows)
    if stopped := next((each for each in result.periods if each.outcome == "stopped"), None):
        say(f"\nThe first stop was at {stopped.start}. {stopped.reason}")
    say(f"\nThe report, with a plot and the reason for each verdict: {result.report}")


def _number(score: float | None) -> str:
    return "none" if score is None else f"{score:.4f}"
