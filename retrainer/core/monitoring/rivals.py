"""Compares the champion, on the rows that it has served, with its predecessor and a waiting challenger."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from retrainer.core.data.checks import disqualifying_columns
from retrainer.core.data.comparability import why_another_target
from retrainer.core.errors import BuildError, JobError
from retrainer.core.gate.degradation import standard_errors
from retrainer.core.gate.holdout import Holdout, Predictions
from retrainer.core.gate.load_predictions import (
    encode_labels,
    encode_predictions,
    load_scoring_outputs,
    with_stakes_of,
)
from retrainer.core.gate.rules import much_worse_margin
from retrainer.core.gate.thresholds import THRESHOLDS
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.monitor import rival_request
from retrainer.core.jobs.running import run_job
from retrainer.core.records import Comparison, Lineage, LiveRival, ModelVersion
from retrainer.core.records.jobs import gain
from retrainer.core.registry.candidates import candidates, waiting_among
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace, outputs_of_job
from retrainer.programs.checks.evidence import TRUTH
from retrainer.programs.common.clean_csv import numbers_of, read_as_text
from retrainer.programs.common.errors import listed
from retrainer.programs.metrics.bootstrap import bootstrap, time_blocks
from retrainer.programs.metrics.table import METRICS, Metric, default_metric, usable_metric
from retrainer.programs.monitoring.rivals import ANSWERS_FILE, ROWS_FILE, WEIGHT
from retrainer.programs.portable.cells.canonical import sorted_classes


@dataclass(frozen=True)
class Contender:
    """The champion's predecessor has a `version`, and a challenger that awaits approval has none."""

    model: Lineage
    version: int | None = None

    @property
    def title(self) -> str:
        return f"Version {self.version}" if self.version else "The waiting challenger"


def contenders_of(workspace: Workspace, spec: Spec, versions: Sequence[ModelVersion]) -> list[Contender]:
    """A champion that a person has restored faces no predecessor, so nothing is rolled back twice."""
    if (champion := versions[-1].lineage) is None or champion.data.series or champion.data.images:
        return []
    found = []
    if len(versions) > 1 and (before := versions[-2].lineage) and not champion.restores:
        found += (
            []
            if disqualifying_columns(spec, before.data, champion.data)
            else [Contender(before, versions[-2].version)]
        )
    waiting = waiting_among(candidates(workspace.store, spec.name))
    found += [Contender(waiting.lineage)] if waiting and waiting.champion == versions[-1].version else []
    return [
        e
        for e in found
        if not (why_another_target(e.model.data, champion.data) or e.model.data.images or e.model.data.series)
    ]


def compare_live(
    context: RunContext, champion: Lineage, job: str, asked: Sequence[tuple[Contender, Mapping[str, Any]]]
) -> tuple[list[LiveRival], list[str]]:
    """`asked` has what the monitor `job` has set aside for each. Returns the comparisons, and notes."""
    found, notes, jobs = [], [], context.workspace.jobs
    for number, (rival, held) in enumerate(asked):
        if missing := held.get("missing"):
            notes.append(
                f"{rival.title} cannot be compared with the champion, since the log lacks {listed(missing)}."
            )
        if held["rows"] < THRESHOLDS.min_rows:
            continue
        try:
            request = rival_request(context, rival.model, job, ROWS_FILE.format(number), held["digest"])
            theirs = load_scoring_outputs(jobs, run_job(context, request).job.name, rival.model).predictions
        except (JobError, BuildError) as error:
            if context.was_prevented:
                raise
            notes.append(f"{rival.title} could not score the logged rows. {error.cause}")
            continue
        with outputs_of_job(jobs, job) as folder:
            ours = read_as_text(folder / ANSWERS_FILE.format(number))
        classes = sorted_classes([*champion.data.labels, *rival.model.data.labels])
        weights = numbers_of(ours[WEIGHT]) if champion.data.preparation.weight else None
        rows = Holdout(encode_labels(ours[TRUTH], classes), np.arange(len(ours)), classes, weights=weights)
        answers = [encode_predictions(each, classes) for each in (ours, theirs)]
        # A function of the user's own runs only in a job.
        metric = METRICS.get(champion.metric) or METRICS[default_metric(champion.data.task, len(classes))]
        metric = usable_metric(metric, *(each.probabilities for each in answers))
        if paired := paired_live(metric, with_stakes_of(champion.data, rows), *answers):
            found.append(
                LiveRival(
                    version=rival.version,
                    challenger="" if rival.version else rival.model.judged.source,
                    metric=metric.name,
                    score=paired.rival,
                    champion=paired.challenger,
                    rows=paired.rows,
                    low=paired.low,
                    high=paired.high,
                    is_better=is_beaten(paired, metric),
                )
            )
    return found, notes


def paired_live(
    metric: Metric, rows: Holdout, champion: Predictions, rival: Predictions
) -> Comparison | None:
    """The champion's gain on rows in time order, with 90% bounds that hold however often one looks."""
    ours, theirs = (rows.score(metric, each) for each in (champion, rival))
    if not np.isfinite(lead := gain(ours, theirs, metric.goal)):
        return None
    order, low, high = np.arange(count := len(rows.truth)), None, None
    one, other = map(rows.with_predictions, (champion, rival))
    if spread := bootstrap(metric, one, other, time_blocks(order, order)):
        margin = spread.standard_error * standard_errors(count, 0.1)
        low, high = lead - margin, lead + margin
    return Comparison(label="", rows=count, challenger=ours, rival=theirs, gain=lead, low=low, high=high)


def is_beaten(found: Comparison, metric: Metric) -> bool:
    """Surely worse, and by enough to matter."""
    return found.high is not None and found.high < 0 and -found.gain > much_worse_margin(found, metric.name)
