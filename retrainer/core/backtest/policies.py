"""One retrain by the spec, one by a cron job that always ships, and the score of a model on later rows."""

from pathlib import Path
from typing import Any

from retrainer.core.base.events import Note, emit
from retrainer.core.errors import JobError
from retrainer.core.gate.load_predictions import holdout_of, load_scoring_outputs
from retrainer.core.jobs.context import RunContext
from retrainer.core.jobs.kinds.score import scoring_request
from retrainer.core.jobs.running import run_job
from retrainer.core.records import Dataset, Judgement, Lineage, Run, Work
from retrainer.core.spec import Spec
from retrainer.core.spec.sections.data import Data, Split
from retrainer.core.workspace.protocols import Workspace

# How the files of a backtest are written.
_PLAIN: dict[str, Any] = {
    "encoding": "utf-8",
    "delimiter": ",",
    "decimal": ".",
    "header_row": 1,
    "footer_rows": 0,
}


def reading_from(spec: Spec, file: Path) -> Spec:
    """The spec, on a plain CSV file of some of its rows."""
    kept = {
        key: getattr(spec.data, key)
        for key in (
            "target",
            "task",
            "drop",
            "types",
            "na_values",
            "history",
            "positive",
            "weight",
            "features",
            "sql",
        )
    }
    # Each period is scored on rows that have their known columns.
    checks = spec.data.checks.model_copy(update={"known_columns": "ignore"})
    return spec.with_data(Data.model_construct(path=file, checks=checks, **kept, **_PLAIN))


def cron_job(spec: Spec, time: str, window: str) -> Spec:
    """The spec's training job alone, on every row before the newest `window`."""
    split = Split(key=spec.split.key, detect_key=spec.split.detect_key, time=time, window=window)
    data = spec.data.model_copy(update={"history": None})
    return spec.model_copy(update={"data": data, "split": split, "sweep": None})


def fits_in(judgement: Judgement) -> int:
    """A run on data that has not changed fits nothing."""
    works = [
        each for each in (judgement.training, judgement.sweep, judgement.refit) if each and not each.reused
    ]
    return sum(len(each.job.trials) or 1 for each in works)


def scores_on(
    workspace: Workspace, spec: Spec, training: Work, model: Lineage, data: Dataset, run: Run
) -> tuple[dict[str, float], dict[str, float]]:
    """Every metric on the holdout of `data`: the model's, and for a forecast seasonal naive's.

    Empty if it cannot predict those rows.
    """
    jobs, resources = workspace.jobs, workspace.resources
    request = scoring_request(spec, training.request, model, data)
    # Without the holdout's target, the job measures no feature importance.
    plain = {"settings": request.settings | {"holdout": "null"}, "parts": request.parts | {"backtest": True}}
    try:
        job = run_job(RunContext(workspace, spec, run), request.model_copy(update=plain)).job
    except JobError as error:
        emit(Note(f"The model of {model.source} has no score for this period. {error.cause}"))
        return {}, {}
    outputs = load_scoring_outputs(jobs, job.name, model)
    learned = outputs.learned(outputs.completed(holdout_of(resources, data, model.data.labels)))
    return learned["holdout"], learned["baseline"]
