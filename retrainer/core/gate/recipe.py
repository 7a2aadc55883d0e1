"""What sets a challenger apart from the champion: its data, its recipe or both.

A recipe is how a model is trained, as the spec declares it. What retrainer supplies, or a sweep happens to
choose, is no part of it. So a routine retrain stays routine after an upgrade, and a rollback outlasts one.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from retrainer.core.code.dependencies import pip_name
from retrainer.core.gate.thresholds import THRESHOLDS
from retrainer.core.records import Dataset, Environment, JobRequest, Lineage, ModelVersion, Packages
from retrainer.core.spec import Spec
from retrainer.core.workspace.protocols import Jobs
from retrainer.programs.portable.cells.canonical import folded


@dataclass(frozen=True)
class Change:
    """What the gate knows beside the scores.

    Attributes:
        newer_data: The data has rows that the champion's had not.
        same_recipe: The challenger was trained as the champion was.
        suspect_rows: Some new rows would likely harm a model, and nobody has accepted them.
        unchecked: The job that checks the new rows has failed.
        rolled_back: The version with the challenger's recipe that a person rolled back from.
    """

    newer_data: bool = False
    same_recipe: bool = False
    suspect_rows: bool = False
    unchecked: bool = False
    rolled_back: int | None = None

    @property
    def is_routine(self) -> bool:
        return self.newer_data and self.same_recipe


def change_since(
    versions: Sequence[ModelVersion], jobs: Jobs, spec: Spec, data: Dataset, request: JobRequest
) -> Change:
    """`request` is the challenger's sweep, or its training job if there is no sweep."""
    if not versions or (champion := versions[-1].lineage) is None:
        return Change()
    then, checked, same = champion.data, data.new_rows, has_recipe(champion, jobs, spec, request)
    # A file that was only saved again has other bytes, but no new row.
    digests = {each.profile and each.profile.digest for each in (then, data)}
    resaved = (checked and checked.rows == 0) or (len(digests) == 1 and None not in digests)

    def is_rejected(model: Lineage) -> bool:
        # With the champion's own recipe, it was the data that was at fault.
        alike = not same or _changed_share(model.data, data) < THRESHOLDS.other_data
        return alike and model.source != champion.source and has_recipe(model, jobs, spec, request)

    undone = [each for each in versions[:-1] if champion.restores and each.version > champion.restores]
    return Change(
        newer_data=then.version != data.version and not resaved,
        same_recipe=same,
        suspect_rows=any(each.harmful for each in checked.findings) if checked else False,
        unchecked=checked is not None and checked.rows is None,
        rolled_back=next((v.version for v in undone if v.lineage and is_rejected(v.lineage)), None),
    )


def has_recipe(model: Lineage, jobs: Jobs, spec: Spec, request: JobRequest) -> bool:
    """False if the model's jobs were deleted, since nothing then shows that it has."""
    theirs = [jobs.request(name) for name in model.jobs[:2] if jobs.get(name)]
    theirs = sorted((each for each in theirs if each.data), key=lambda each: each.sweep is None)
    same_packages = _same_packages(request.environment, model.environment, spec.environment.is_default)
    assert request.data is not None
    # From the version, since a reused job has the costs of the run that started it.
    same_costs = request.data.costs == model.data.costs
    return bool(theirs) and _recipe(theirs[0]) == _recipe(request) and same_packages and same_costs


def _changed_share(then: Dataset, now: Dataset) -> float:
    """By the count of rows, or by a sample of them, since a moving window keeps its count."""
    old, new = (each.profile.sketch if each.profile else () for each in (then, now))
    sampled = [each not in old for each in new if each <= max(old, default=-1)]
    return max(abs(now.rows - then.rows) / max(1, then.rows), sum(sampled) / max(1, len(sampled)))


def _recipe(request: JobRequest) -> list[object]:
    assert request.data is not None
    sweep, preparation = request.sweep, request.data.preparation
    # `sweep: auto` and a threshold take their candidates and their folds from the size of the data.
    auto = sweep and sweep.packed and [sweep.metric, sweep.seed, sweep.max_total_trials]
    search = auto or (sweep and sweep.parts)
    objective, inputs = request.parts.get("objective"), dict(request.inputs)
    if objective or auto:
        inputs.pop("folds", None)
    # A column that has turned from numbers into text gives another model for good.
    columns = request.data.profile.columns if request.data.profile else {}
    features = {folded(name): columns[name].type for name in request.data.features if name in columns}
    code = request.trainer or [request.code, request.command, _steps(request)]
    asked = [
        preparation.rule.history,
        preparation.weight,
        objective,
        *map(request.parts.get, ("features", "revisions")),
    ]
    return [code, inputs, request.environment_variables, search, features, *asked]


def _steps(request: JobRequest) -> list[object]:
    if (graph := request.graph) is None:
        return []
    fields = {"code", "command", "inputs", "environment_variables"}
    steps = {
        name: [
            each.request.model_dump(include=fields),
            each.request.parts.get("sweep"),
            each.links,
            each.written,
        ]
        for name, each in graph.steps.items()
    }
    return [steps, graph.model, graph.prepare]


def _same_packages(ours: Environment, theirs: Environment, default: bool) -> bool:
    if ours.version == theirs.version:
        return True
    if default and ours.reference:
        # On Azure the default environment has exact versions, which are each release's own choice.
        return set(map(pip_name, ours.packages.pip)) == set(map(pip_name, theirs.packages.pip))
    declared = [each.packages.model_copy(update={"support": ()}) for each in (ours, theirs)]
    # An image or a registered environment lists no packages, so only its version can tell.
    return declared[0] == declared[1] != Packages()
