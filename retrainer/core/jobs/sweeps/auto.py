"""Compiles `sweep: auto` to an ordinary sweep: a grid over one choice among whole sets of inputs."""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence

from retrainer.core.code.dependencies import conda_parts, pip_name
from retrainer.core.records import Dataset, JobRequest, ModelVersion, Packages, SweepRequest
from retrainer.core.spec.sections.base import Scalar
from retrainer.core.spec.sections.sweep import Distribution
from retrainer.programs.training.catalog.candidates import CANDIDATE, pack_inputs
from retrainer.programs.training.catalog.hyperparameters import obeys_constraints
from retrainer.programs.training.catalog.search_spaces import (
    ANCHORS,
    HALF_LIVES,
    Inputs,
    Search,
    catboost_guesses,
    guesses_in_time,
)
from retrainer.programs.training.catalog.trainers import Trainer

# For data whose size only a job could tell.
_USUAL_ROWS = 10_000
# With more, one of its trials would take most of a short sweep.
_CATBOOST_CLASSES = 10


def folds_for(data: Dataset) -> int:
    """A fifth of a small training part is too few rows to tell models apart."""
    rows = data.train_rows or _USUAL_ROWS
    return 1 if data.preparation.rule.time or rows > 30_000 else 3 if rows > 1000 else 5


def compile_auto_sweep(
    sweep: SweepRequest,
    trainer: Trainer,
    data: Dataset,
    packages: Packages | None = None,
    *,
    constrained: bool = False,
) -> SweepRequest:
    """`packages` are the environment's. `constrained` is for monotone constraints."""
    first, drawn = _search(trainer, data)
    held = (
        [*packages.pip, *packages.support, *(conda_parts(each)[0] for each in packages.conda)]
        if packages
        else []
    )
    if "catboost" in map(pip_name, held) and not trainer.iterative and len(data.labels) <= _CATBOOST_CLASSES:
        best, *others = catboost_guesses(data.train_rows or _USUAL_ROWS)
        first = [*first[:3], best, *first[3:5], *others, *first[5:]]
    timed = data.preparation.rule.time is not None
    first = guesses_in_time(data.train_rows or _USUAL_ROWS, first) if timed else first

    def candidates() -> Iterator[Inputs]:
        yield from first
        for number in itertools.count():
            inputs = drawn(number, source := random.Random(f"{sweep.seed}/{number}"))
            half_life = source.choice(HALF_LIVES) if timed else None
            yield inputs | ({"half_life": half_life} if half_life else {})

    able = (each for each in candidates() if trainer.iterative or not constrained or obeys_constraints(each))
    distinct = dict.fromkeys(map(pack_inputs, itertools.islice(able, 2 * sweep.max_total_trials)))
    return _choosing(sweep.model_copy(update={"sampling": "grid", "packed": True}), list(distinct))


def anchors_of(trainer: Trainer, data: Dataset) -> list[Inputs]:
    """The inputs of the trials that keep a share of an ensemble whatever one validation period says."""
    if data.preparation.rule.time is None:
        return []
    return guesses_in_time(data.train_rows or _USUAL_ROWS, _search(trainer, data)[0])[:ANCHORS]


def _search(trainer: Trainer, data: Dataset) -> Search:
    classes = 0 if data.task == "regression" else max(2, data.classes)
    return trainer.search(data.train_rows or _USUAL_ROWS, classes)


def with_warm_start(
    sweep: SweepRequest, warm: Mapping[str, Scalar], given: Mapping[str, Scalar]
) -> SweepRequest:
    """The sweep with these inputs as its first trial, and so without its last."""
    own = {name: value for name, value in warm.items() if name != "folds"}
    if {**given, **own} == given:
        # That is the training job.
        return sweep
    words = [str(word) for word in sweep.search_space[CANDIDATE].values or ()]
    same = [word for word in words if {**given, **sweep.inputs_of({CANDIDATE: word})} == {**given, **own}]
    return _choosing(sweep, list(dict.fromkeys([*(same or [pack_inputs(own)]), *words])))


def champions_inputs(versions: Sequence[ModelVersion], training: JobRequest) -> Inputs:
    """Empty unless the same bundled trainer made the champion."""
    lineage = versions[-1].lineage if versions else None
    if lineage is None or training.data is None or lineage.data.task != training.data.task:
        return {}
    return lineage.inputs if lineage.trainer == training.trainer else {}


def _choosing(sweep: SweepRequest, words: Sequence[str]) -> SweepRequest:
    values = tuple(words[: sweep.max_total_trials])
    space = {CANDIDATE: Distribution(type="choice", values=values)}
    return sweep.model_copy(update={"search_space": space, "max_total_trials": len(values)})
