"""Goes through the periods in a scratch workspace, and keeps its place so that it can be resumed."""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path

from retrainer.core.backtest import policies
from retrainer.core.backtest.periods import Span, Timeline
from retrainer.core.backtest.report import write_backtest_report
from retrainer.core.backtest.results import POLICIES, Backtest, Retrain, summarise
from retrainer.core.base.atomic_files import write_atomically
from retrainer.core.base.damage import reading
from retrainer.core.base.events import Note, emit
from retrainer.core.base.hashing import digest
from retrainer.core.code.snapshot import code_for
from retrainer.core.data.images import has_pictures
from retrainer.core.data.positive_class import with_stakes
from retrainer.core.data.preparation import options_for, version_of
from retrainer.core.errors import UsageError
from retrainer.core.gate.challenger import choose_challenger
from retrainer.core.gate.objective import built_in_metric, own_metric
from retrainer.core.lifecycle import steps as lifecycle
from retrainer.core.lifecycle.preflight import check_against_data
from retrainer.core.lifecycle.promotion import apply_verdict
from retrainer.core.records import Judgement, Lineage, NewRows, Run, VersionedRecord
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace
from retrainer.programs.common.errors import InputError
from retrainer.programs.dataset.column_roles import assign_roles
from retrainer.programs.dataset.read_options import Purpose
from retrainer.programs.metrics.table import FALLBACK_METRIC
from retrainer.programs.prepare.series_parts import series_in
from retrainer.programs.reader.table import open_table

_EVERY = "2mo"
_DECIDING = {"name", "data", "forecasting", "split", "environment", "train", "sweep", "promote"}

# Hears of each period by its number: with None as it begins, and then with its result and the metric.
Listener = Callable[[int, Retrain | None, str], None]


class Progress(VersionedRecord):
    """What a backtest has done so far.

    Attributes:
        format: The version of this record.
        metric: What the scores measure, once a model has been scored.
        periods: Those that are done.
        first_model: The model of the policy that never retrains.
        judgement: The verdict of the period in hand. Asking again after acting on it would give `unchanged`.
    """

    metric: str = ""
    periods: tuple[Retrain, ...] = ()
    first_model: Lineage | None = None
    judgement: Judgement | None = None


def scratch_home(home: Path) -> Path:
    """The state folder of a project's backtests, beside its own."""
    return home.with_name(f"{home.name}-backtest")


def check_replayable(spec: Spec) -> None:
    if spec.data.target is None or not spec.data.is_local:
        raise UsageError(
            "A backtest needs a table on this machine, with data.target.",
            "For data in Azure, download a copy and add --set data.path=COPY.",
        )
    if spec.split.path:
        raise UsageError(
            "A backtest cannot replay split.path, since that file has no history.",
            "Add --set split.path=null.",
        )


def backtest(
    workspace: Workspace, home: Path, spec: Spec, time: str, every: str | None, count: int, listener: Listener
) -> Backtest:
    """`workspace` is a scratch one, whose state folder is `home`. Periods that were done before are kept."""
    target = str(spec.data.target)
    source, asked = spec.data.local, spec.model_dump(mode="json", include=_DECIDING)
    if has_pictures(spec, source):
        raise UsageError(
            "A backtest cannot replay pictures.", "Add their column to data.drop, or use a table."
        )
    if spec.data.sql:
        # Each snapshot is in a new folder.
        del asked["data"]["path"]
    asked |= {"function": own.source} if (own := own_metric(spec)) else {}
    identity = digest(
        [
            Progress().format,
            version("retrainer"),
            asked,
            version_of(source),
            code_for(spec).version,
            time,
            every,
            count,
        ]
    )
    unattended = spec.promote.model_copy(update={"approval": False})
    spec = spec.model_copy(update={"name": f"{spec.name[:80]}-{identity[:8]}", "promote": unattended})
    purpose = Purpose(exact=[target, *filter(None, [spec.split.key])])
    with open_table(source, spec.data.reading, purpose) as table, ExitStack() as stack:
        timeline = Timeline(table, time, target)
        if forecasting := spec.forecasting:
            forecast = assign_roles(list(table.columns), options_for(spec, None)).forecast
            assert forecast is not None
            every = every or series_in(table, timeline.target, forecast).columns.frequency.window(
                forecasting.forecast_horizon
            )
        spans = timeline.spans(every := every or _EVERY, count)
        spans = [timeline.on_rows(each) for each in spans] if forecasting else spans
        for name, column in table.columns.items():
            # The files of the periods would settle it in silence.
            if column.unsettled and name not in spec.data.drop:
                raise column.unsettled
        if timeline.left_out:
            emit(Note(f"{timeline.left_out:,} rows have no time or no target, and are left out."))
        stack.enter_context(workspace.in_use())
        workspace.connect(spec)
        replay = _Replay(workspace, spec, timeline, home / "backtests" / spec.name)
        for number, span in enumerate(spans):
            if number == len(replay.progress.periods):
                listener(number, None, replay.progress.metric)
                replay.do(span, Run(f"backtest-{number}"))
            listener(number, replay.progress.periods[number], replay.progress.metric)
    progress = replay.progress
    if not progress.metric:
        raise UsageError(
            f"No period could be scored. {progress.periods[-1].unscored}", "Try a longer --every."
        )
    result = summarise(progress.metric, progress.periods, replay.folder / "report.html")
    write_backtest_report(asked["name"], result, timeline.column, every)
    return result


class _Replay:
    def __init__(self, workspace: Workspace, spec: Spec, timeline: Timeline, folder: Path) -> None:
        self._workspace, self._spec, self._timeline, self.folder = workspace, spec, timeline, folder
        folder.mkdir(parents=True, exist_ok=True)
        self._file = folder / "progress.json"
        with reading(self._file, "Delete its folder, and the backtest starts again.") as file:
            self.progress = Progress.parse(file.read_bytes(), file) if file.exists() else Progress()

    def do(self, span: Span, run: Run) -> None:
        timeline = self._timeline
        with tempfile.TemporaryDirectory() as scratch:
            spec = policies.reading_from(self._spec, file := Path(scratch, "rows.csv"))
            timeline.write(file, span.start)
            found = self._retrain(spec, run)
            timeline.write(file, span.end)
            found |= self._score(spec, span, run)
        where = {"start": timeline.describe(span.start), "end": timeline.describe(span.end)}
        period = Retrain.model_validate(found | where | {"rows": timeline.rows_in(span)})
        self._save(periods=(*self.progress.periods, period), judgement=None)

    def _retrain(self, spec: Spec, run: Run) -> dict[str, object]:
        """As a run of the spec goes when nobody accepts what a check stops."""
        workspace, checked = self._workspace, list[NewRows]()
        if (judgement := self.progress.judgement) is None:
            try:
                data = lifecycle.prepare_and_check(workspace, spec, run, on_checked=checked.append)
            except (UsageError, InputError) as error:
                fresh = checked[0].champion if checked else None
                return {"outcome": "stopped", "reason": error.cause, "champion_on_new_rows": fresh}
            self._save(judgement=(judgement := lifecycle.retrain(workspace, spec, data, run)))
        promotion, new_rows = apply_verdict(workspace, spec, judgement, run), judgement.data.new_rows
        return {
            "outcome": promotion.outcome,
            "reason": " ".join(
                [promotion.reason, *(each.text for each in (new_rows.findings if new_rows else ()))]
            ),
            "challenger": judgement.verdict.challenger,
            "fits": policies.fits_in(judgement),
            "champion_on_new_rows": new_rows and new_rows.champion,
        }

    def _score(self, spec: Spec, span: Span, run: Run) -> dict[str, object]:
        workspace, timeline = self._workspace, self._timeline
        champion = next(reversed(workspace.models.versions(spec.name)), None)
        found: dict[str, object] = {"version": champion and champion.version}
        if not timeline.rows_in(span):
            return found | {"unscored": "The period has no rows."}
        cron = policies.cron_job(spec, timeline.column, timeline.window_of(span))
        try:
            data = with_stakes(cron, workspace.resources.ensure_data(cron, champion, run), champion)
        except (UsageError, InputError) as error:
            return found | {"unscored": error.cause}
        # A mistake in the spec, such as a metric of another task, would stop every period.
        check_against_data(cron, data)
        training = lifecycle.train(workspace, cron, data, run)
        shipped = choose_challenger(data, training, None)
        models = [champion and champion.lineage, shipped, first := self.progress.first_model or shipped]
        scored = [
            policies.scores_on(workspace, cron, training, m, data, run) if m else ({}, {}) for m in models
        ]
        scores, naive = [own for own, _ in scored], scored[1][1]
        metric = self.progress.metric or built_in_metric(spec, data)
        if not self.progress.metric and metric not in scores[1] and FALLBACK_METRIC in scores[1]:
            metric = FALLBACK_METRIC
        self._save(first_model=first, metric=metric)
        by_policy = {name: each.get(metric) for name, each in zip(POLICIES, scores, strict=True)}
        return found | {"scores": by_policy | ({"seasonal_naive": naive.get(metric)} if data.series else {})}

    def _save(self, **changes: object) -> None:
        self.progress = self.progress.model_copy(update=changes)
        write_atomically(self._file, self.progress.model_dump_json())
