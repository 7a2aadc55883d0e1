"""The rows of a report's tables."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from retrainer.core.base.events import LifecycleStep
from retrainer.core.data.checks import drift, is_of_the_calendar
from retrainer.core.jobs.table import JOB_KINDS
from retrainer.core.records import ColumnProfile, Judgement, Work
from retrainer.core.records.results import RunResult
from retrainer.programs.portable.cells.canonical import folded


@dataclass(frozen=True)
class ColumnChange:
    """One column, in the champion's data and now."""

    name: str
    before: ColumnProfile | None
    after: ColumnProfile | None
    drift: float | None = None


@dataclass(frozen=True)
class Cost:
    step: str
    seconds: float | None
    # Of the jobs that this run started.
    node_hours: float
    money: float | None
    works: list[Work]


def headline(name: str, result: RunResult) -> str:
    """The verdict in one sentence."""
    version = result.model.version if result.model else None
    stays = f"version {version} of {name} stays the champion" if version else f"{name} has no champion yet"
    return {
        "promoted": f"Promoted: version {version} of {name} is the new champion.",
        "kept": f"Kept: the challenger did not win, so {stays}.",
        "inconclusive": f"Inconclusive: the challenger's lead is not proven, so {stays}.",
        "incomparable": f"Incomparable: the two models cannot be judged fairly, so {stays}.",
        "awaiting_approval": f"Awaiting approval: the challenger has passed the gate. For now, {stays}.",
        "unchanged": f"Unchanged: there was nothing new to judge, so {stays}.",
    }[result.outcome]


def column_changes(judgement: Judgement) -> list[ColumnChange]:
    """Columns that came, went or changed type first, then the rest by the drift of the new rows, if known."""
    rival, now = judgement.rival, judgement.data
    then = rival.lineage.data if rival and rival.lineage else None
    if then is None or then.id == now.id or then.profile is None or now.profile is None:
        return []
    before = {folded(name): (name, column) for name, column in then.profile.columns.items()}
    changes = []
    for name, new in now.profile.columns.items():
        then_name, old = before.pop(folded(name), ("", None))
        if old is None or old.type != new.type:
            changes.append(ColumnChange(name, old, new))
        elif now.new_rows and now.new_rows.drift:
            if (moved := now.new_rows.drift.get(then_name)) is not None:
                changes.append(ColumnChange(name, old, new, moved))
        elif old.sampled and new.sampled and not is_of_the_calendar(name, new):
            changes.append(ColumnChange(name, old, new, drift(old, new)))
    changes += [ColumnChange(name, old, None) for name, old in before.values()]
    return sorted(changes, key=lambda change: -2 if change.drift is None else -change.drift)


def costs(judgement: Judgement, seconds: Mapping[str, float]) -> list[Cost]:
    works, data, found = judgement.works, judgement.data, []
    for step in dict.fromkeys([*seconds, *(str(JOB_KINDS[work.job.step].step) for work in works)]):
        own = [work for work in works if JOB_KINDS[work.job.step].step == step]
        used = [(_node_seconds(work) / 3600, work.compute.price) for work in own if not work.reused]
        if step == LifecycleStep.REGISTER_DATA:
            paid = [each.job_seconds for each in (data, data.new_rows) if each and not each.reused]
            used = [(sum(paid) / 3600, judgement.training.request.compute.price)]
        money = sum(hours * (price or 0) for hours, price in used)
        found.append(Cost(step, seconds.get(step), sum(hours for hours, _ in used), money or None, own))
    return found


def _node_seconds(work: Work) -> float:
    nodes = work.request.fields.get("resources", {}).get("instance_count", 1)
    runs = work.job.trials if work.request.sweep else (work.job,)
    return float(nodes * sum(each.seconds or 0 for each in runs))


def without_remedy(text: str) -> str:
    """A result's sentence, less the command that ends it. A page has a link in its place."""
    return re.sub(r" ?(To decide|If these rows are right): retrainer .*", "", text)
