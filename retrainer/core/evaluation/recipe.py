"""What sets a challenger apart from the champion: its data, its recipe or both.

A recipe is the code, inputs, sweep and packages as the spec declares them. What retrainer itself supplies,
or a sweep happens to choose, is no part of it.
"""

from dataclasses import dataclass

from retrainer.core.evaluation.rollback_guard import same_packages
from retrainer.core.jobs.fingerprint import digest
from retrainer.core.jobs.requests import sweep_parts
from retrainer.core.records import Dataset, JobRequest, Lineage
from retrainer.core.spec import Spec
from retrainer.core.workspace import Jobs
from retrainer.training.common.cells import folded


@dataclass(frozen=True)
class Change:
    """What `promote.when: auto` goes by.

    Attributes:
        newer_data: The data has rows that the champion's had not.
        rows_counted: A check job found that. Otherwise it is only known that the data's bytes differ.
        same_recipe: The challenger was trained as the champion was.
        suspect_rows: Some of those rows would likely harm a model, and nobody has accepted them.
        refits: What would be registered is the challenger's refit, which must then pass a test of its own.
    """

    newer_data: bool = False
    rows_counted: bool = False
    same_recipe: bool = False
    suspect_rows: bool = False
    refits: bool = False


NO_CHANGE = Change()


def change_since(
    champion: Lineage | None, jobs: Jobs, spec: Spec, data: Dataset, request: JobRequest
) -> Change:
    """`request` is the challenger's sweep, or its training job if there is no sweep."""
    if champion is None or champion.data.version == data.version or data.predates_row_checks:
        return NO_CHANGE
    checked = data.new_rows
    # If the champion's jobs were deleted, nothing shows that the recipe is the same.
    theirs = [jobs.request(name) for name in champion.jobs[:2] if jobs.get(name)]
    theirs = sorted((each for each in theirs if each.data), key=lambda each: each.sweep is None)
    same = bool(theirs) and _recipe(theirs[0]) == _recipe(request)
    return Change(
        newer_data=checked is None or checked.rows != 0,
        rows_counted=checked is not None and checked.rows is not None,
        same_recipe=same
        and same_packages(request.environment, champion.environment, spec.environment.is_default),
        suspect_rows=any(each.harmful for each in checked.findings) if checked else False,
        refits=spec.refits and data.refit_until is not None,
    )


def _recipe(request: JobRequest) -> str:
    assert request.data is not None
    inputs, sweep, preparation = dict(request.inputs), request.sweep, request.data.preparation
    search = sweep_parts(sweep) if sweep else None
    if sweep and sweep.packed:
        # `sweep: auto` takes its candidates and its folds from the size of the data.
        search = {"auto": [sweep.metric, sweep.seed, sweep.max_total_trials]}
    objective = request.parts.get("objective")
    if objective or (sweep and sweep.packed):
        inputs.pop("folds", None)
    # A column that has turned from numbers into text gives another model for good.
    columns = request.data.profile.columns if request.data.profile else {}
    features = {folded(name): columns[name].type for name in request.data.features if name in columns}
    code = request.trainer or [request.code, request.command]
    asked = [preparation.rule.history, preparation.weight, objective, request.parts.get("features")]
    return digest([code, inputs, request.environment_variables, search, features, *asked])
