"""Has a job join the prediction log with its labels, and turns the job's summary into periods."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import date, timedelta
from typing import Any

from retrainer.core.data.checks import drift
from retrainer.core.errors import UsageError
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.monitor import monitoring_request
from retrainer.core.jobs.running import run_job
from retrainer.core.monitoring.log_and_findings import current_log, latest_findings, version_in
from retrainer.core.monitoring.scoring_code import as_in, key_of
from retrainer.core.records import (
    ColumnProfile,
    Lineage,
    Measurement,
    ModelVersion,
    Period,
    Run,
)
from retrainer.core.records.formatting import counted
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Workspace, summary_of_job
from retrainer.programs.common.errors import listed
from retrainer.programs.monitoring.baseline import Baseline

_MOST_UNMATCHED = 0.1


def monitored_versions(workspace: Workspace, spec: Spec) -> list[ModelVersion]:
    """Raises unless there is something to monitor."""
    if spec.monitor is None:
        raise UsageError(f"{spec.file.name} does not ask for monitoring.", "Add `monitor: true` to it.")
    if not (versions := workspace.models.versions(spec.name)):
        raise UsageError(f"{spec.name} has no registered model yet.", "Train one with `retrainer run`.")
    return versions


def has_degraded_alarm(workspace: Workspace, spec: Spec) -> bool:
    """Whether monitoring has told people of this champion's degradation, and that is still going on."""
    if not (findings := spec.monitor and latest_findings(workspace.store, spec.name)):
        return False
    champion = workspace.models.versions(spec.name)[-1].version
    return any(
        (each.kind, each.version, each.ended) == ("degraded", champion, None) for each in findings.alarms
    )


def measure(workspace: Workspace, spec: Spec, run: Run) -> Measurement:
    """The same log and labels need no second job."""
    versions = monitored_versions(workspace, spec)
    known = {each.version: each for each in versions if each.lineage}
    assert spec.monitor is not None
    jobs, log = workspace.jobs, current_log(workspace.store, spec)
    files = [
        (place, name) for place, each in log.items() for name in each.stamps if version_in(name) in known
    ]
    if not files:
        return Measurement()
    # Imported here because pandas is slow to load.
    from retrainer.core.monitoring.baseline import baseline_of, usual_predictions
    from retrainer.core.monitoring.rivals import compare_live, contenders_of

    served = [known[number] for number in sorted({version_in(name) or 0 for _, name in files})]
    lineages = {each.version: each.lineage for each in served if each.lineage}
    source = spec.monitor.labels or spec.data.path
    assert source is not None
    data, labels = lineages[max(lineages)].data, workspace.resources.labels(spec, source)
    # If the labels are the training data's own, every row that a version was trained on has one.
    trained = {n: each for n, each in lineages.items() if not (spec.monitor.labels or each.release)}
    # A forecast belongs to the period that it is for.
    clock = data.preparation.rule.time if data.series and data.time_is_date else None
    clock = as_in(data, spec.monitor.time) if spec.monitor.time else clock
    options = {
        "log": files,
        "labels": list(labels.stamps) if labels else [],
        "baselines": [_told(baseline_of(jobs, spec, each)) for each in served],
        "target": data.preparation.target,
        "trained": list(trained),
        "weight": data.preparation.weight,
        "reading": asdict(data.preparation.reading),
        "period": spec.monitor.period,
        "time": clock,
    }
    champion = lineages.get(versions[-1].version)
    rivals = contenders_of(workspace, spec, versions) if champion else []
    # A released model has come without its rows.
    compared = [
        each for each in (champion, *(e.model for e in rivals)) if rivals and each and not each.release
    ]
    if rivals:
        options["rivals"] = [
            {
                "number": number,
                "columns": each.model.columns,
                "seen": [place for place, model in enumerate(compared) if model in (champion, each.model)],
                "model": each.model.source,
            }
            for number, each in enumerate(rivals)
        ]
    context = RunContext(workspace, spec, run, data)
    inputs = log | ({"labels": labels} if labels else {})
    job = run_job(context, monitoring_request(context, inputs, trained, options, compared)).job
    summary = summary_of_job(jobs, job.name)
    usual = {version: usual_predictions(jobs, lineage) for version, lineage in lineages.items()}
    cut = {"cut": f"{spec.monitor.period} {spec.monitor.time or ''}".strip()}
    asked = list(zip(rivals, summary.get("rivals", ()), strict=True))
    live, notes = compare_live(context, champion, job.name, asked) if champion else ([], [])
    return Measurement(
        periods=tuple(
            period_from(
                each, spec.monitor.period, lineages[each["version"]], usual[each["version"]]
            ).model_copy(update=cut)
            for each in summary["periods"]
        ),
        labels_problem=summary["labels_problem"],
        notes=(*_notes(spec, summary, listed(key_of(spec, data))), *notes),
        champion=versions[-1].version,
        rivals=tuple(live),
        job=job.name,
    )


def _told(baseline: Baseline) -> dict[str, Any]:
    """It is in the job's fingerprint, which a table's model must not change by saying that it is one."""
    return {name: value for name, value in asdict(baseline).items() if name != "forecasts" or value}


def period_from(found: Mapping[str, Any], length: str, model: Lineage, usual: ColumnProfile | None) -> Period:
    """From what `programs.monitoring.periods` has measured."""
    start, live = (
        date.fromisoformat(found["start"]),
        dict(found["live"] or {"metric": model.metric, "rows": 0}),
    )
    later = start + timedelta(days={"day": 1, "week": 7, "month": 31}[length])
    trained = model.data.profile.columns if model.data.profile else {}
    drifts = {name: _drift(trained[name], each) for name, each in found["inputs"].items()}
    return Period(
        start=start,
        end=later.replace(day=1) if length == "month" else later,
        version=found["version"],
        predicted_rows=found["predicted_rows"],
        labelled_rows=found["labelled_rows"],
        labelled_share=found["labelled_rows"] / found["predicted_rows"],
        partial=found["partial"],
        scored_rows=live.pop("rows"),
        **live,
        columns=found["broken"],
        drift={name: value for name, value in drifts.items() if value is not None},
        prediction_drift=_drift(usual, found["predictions"]),
    )


def _drift(usual: ColumnProfile | None, measured: Mapping[str, Any]) -> float | None:
    return (
        round(drift(usual, ColumnProfile(**measured)), 4)
        if usual and usual.sampled and measured["sampled"]
        else None
    )


def _notes(spec: Spec, summary: Mapping[str, Any], key: str) -> tuple[str, ...]:
    assert spec.monitor is not None
    predicted, labelled, keyless, foreign, trained = (
        sum(period[name] for period in summary["periods"])
        for name in ("predicted_rows", "labelled_rows", "keyless_rows", "foreign_labels", "trained_rows")
    )
    labels, clock = summary["labels"], spec.monitor.time
    undated, damaged, notes = summary.get("undated"), summary.get("damaged"), []
    if key and keyless:
        notes.append(
            f"{keyless:,} of {predicted:,} predictions were made without the key {key}, so they can get no "
            "label. Send the key with each row."
        )
    if labels and predicted > keyless + trained and not labelled:
        notes.append(
            f"None of the {counted(labels, 'label')} has the {key} of a logged prediction. The labels may "
            "not have arrived yet, or the key may be spelled in another way."
        )
    elif spec.monitor.labels and labelled and labels - labelled > _MOST_UNMATCHED * labels:
        notes.append(
            f"{labels - labelled:,} of {labels:,} labels have a {key} that no logged prediction has. Those "
            "predictions may have left the log, or the key may be spelled in another way."
        )
    if trained:
        notes.append(
            f"{counted(trained, 'prediction')} got no label, since the model was trained on those rows."
        )
    if not (labels or summary["labels_problem"]):
        where = (
            "in the query's rows"
            if spec.data.sql and not spec.monitor.labels
            else f"at {spec.monitor.labels or spec.data.path}"
        )
        notes.append(f"There is no label {where} yet.")
    if foreign:
        notes.append(
            f"{counted(foreign, 'label')} named a class that the model does not know. Such rows are left "
            "out, and a period with over 5% of them gets no score."
        )
    if problem := next((each["problem"] for each in reversed(summary["periods"]) if each["problem"]), None):
        notes.append(f"{problem} A period in which it does so has no score.")
    if undated:
        notes.append(f"{counted(undated, 'prediction')} had no date in {clock!r}, and so no period.")
    if damaged:
        notes.append(f"Left out as damaged: {damaged:,} of the log's files or lines.")
    return tuple(notes)
