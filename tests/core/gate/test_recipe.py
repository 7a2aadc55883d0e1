"""One definition of a recipe: for a routine retrain, and for the guard on a rollback."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pandas as pd
import pytest

from retrainer.core.errors import UsageError
from retrainer.core.gate.recipe import change_since
from retrainer.core.jobs.budget import check_budget, limits_for, worst_case
from retrainer.core.records import Environment, ModelVersion, Packages
from retrainer.core.spec.sections.promote import Promote
from tests.batches import orders
from tests.project import RULE_COMMAND, customers, grid
from tests.records import dataset, lineage, request


class Registry:
    """Versions that were trained by these requests."""

    def __init__(self, project, *requests):
        self._project, known = project, {f"job-{number}": each for number, each in enumerate(requests, 1)}
        self.jobs, self.versions = SimpleNamespace(get=known.get, request=known.get), []
        for name, each in known.items():
            self._add(
                lineage(each.data, name).model_copy(update={"jobs": (name,), "environment": each.environment})
            )

    def _add(self, model):
        fields = {"name": "churn", "path": None, "created": datetime.now(UTC)}
        self.versions.append(ModelVersion(version=len(self.versions) + 1, lineage=model, **fields))

    def rolled_back(self):
        self._add(self.versions[0].lineage.model_copy(update={"restores": 1}))
        return self

    def change(self, now, *overrides):
        return change_since(self.versions, self.jobs, self._project.spec(*overrides), now.data, now)


def test_a_spec_that_asks_for_a_least_gain_still_gets_it():
    assert [Promote(min_improvement=0.1, **said).when for said in ({}, {"when": "auto"})] == [
        "better",
        "auto",
    ]


@pytest.mark.parametrize(
    ("before", "after", "same"),
    [
        (["sweep=auto"], ["sweep=auto", "train.limits.timeout=99"], True),
        ([], ["train.inputs.max_depth=3"], False),
        ([], ["sweep=auto"], False),
        ([], ["data.drop=[plan]"], False),
        ([], ["data.types.visits=category"], False),
        ([], ["train.environment_variables.SEED=2"], False),
    ],
)
def test_the_recipe_is_what_the_spec_declares_however_the_data_has_grown(project, before, after, same):
    registry = Registry(project, then := request(project, *before))
    project.write_data(customers(2000))
    change = registry.change(now := request(project, *after))
    assert (change.newer_data, change.same_recipe, registry.change(then).newer_data) == (True, same, False)
    registry.jobs.get = lambda name: None
    assert not registry.change(now).same_recipe


def test_the_same_rows_in_another_order_are_not_newer(project):
    registry = Registry(project, request(project))
    project.write_data(customers()[::-1])
    assert not registry.change(request(project)).newer_data


def test_a_scripts_recipe_has_its_code_and_its_sweep(project):
    project.write_script(sweep=grid(0, 1))
    registry = Registry(project, request(project))
    project.write_data(customers(400))
    changes = [registry.change(request(project, *each)) for each in ([], [f"sweep={json.dumps(grid(0, 2))}"])]
    assert [each.same_recipe for each in changes] == [True, False]
    project.write_script("save(output, 2)", sweep=grid(0, 1))
    assert not registry.change(request(project)).same_recipe


@pytest.mark.parametrize(
    ("correction", "blocked"),
    [
        ([], True),
        (["train.limits.timeout=99"], True),
        (["data.drop=[plan]"], False),
        (["data.weight=visits"], False),
        (["promote.costs={false_negative: 5, false_positive: 1}"], False),
        ([f"train.command={RULE_COMMAND} --mended"], False),
    ],
)
def test_a_rejected_recipe_stays_out_until_anything_in_it_is_corrected(project, correction, blocked):
    project.write_script()
    rejected = "train.inputs.threshold=2"
    registry = Registry(project, request(project), request(project, rejected)).rolled_back()
    project.write_data(customers(900))
    assert registry.change(request(project, rejected, *correction)).rolled_back == (2 if blocked else None)


def test_if_the_data_was_at_fault_the_recipe_stays_out_only_until_that_has_changed(project):
    first = request(project)
    project.write_data(customers(400))
    registry, found = Registry(project, first, request(project)).rolled_back(), []
    for rows in (pd.concat([customers(400), customers(10, 1)]), customers(900), customers(400, 2)):
        project.write_data(rows)
        found.append(registry.change(request(project)).rolled_back)
    assert found == [2, None, None]


def environment(version, *pip, support=(), azure=False):
    packages = Packages(pip=pip, support=support)
    return Environment(
        version=version, built=True, packages=packages, python="3.11", resolved={}, reference=version * azure
    )


@pytest.mark.parametrize(
    ("before", "now", "default", "same"),
    [
        (environment("a", "numpy"), environment("b", "numpy"), True, True),
        (environment("a", "numpy", support=("mlflow<3",)), environment("b", "numpy"), False, True),
        (environment("a", "numpy==1"), environment("b", "numpy==2"), False, False),
        (environment("a", "numpy==1"), environment("b", "numpy"), True, False),
        (environment("a", "numpy==1", azure=True), environment("b", "numpy==2", azure=True), True, True),
        (environment("a", azure=True), environment("b", azure=True), False, False),
        (environment("a", azure=True), environment("a", azure=True), False, True),
    ],
    ids=["upgraded", "our support", "repinned", "unpinned", "our pins", "another image", "the same image"],
)
def test_only_the_packages_that_the_spec_declares_count(project, before, now, default, same):
    asked = request(project)
    registry = Registry(project, asked.model_copy(update={"environment": before}))
    later = asked.model_copy(update={"environment": now, "code": "another release"})
    assert registry.change(later, *([] if default else ["environment.image=python"])).same_recipe == same


def test_the_budget_counts_the_check_and_any_refit(project):
    def hours(*overrides):
        spec = project.spec("train.limits.timeout=3600", *overrides)
        return worst_case(spec, limits_for(spec))

    assert [hours(), hours("split.detect_time=false"), hours("promote.refit=false")] == [6, 4, 4]
    assert (
        hours("promote.refit=false", "data.checks={new_labels: ignore, new_inputs: ignore, leaks: warn}") == 3
    )
    tight = project.spec("train.limits.timeout=3600", "budget.max_node_hours=4")
    check_budget(tight, dataset(project))
    project.write_data(orders(300))
    with pytest.raises(UsageError, match="6 node-hours"):
        check_budget(tight, dataset(project))


def test_history_needs_a_time_and_a_length(project):
    for overrides, said in ((["data.history=365d"], "needs split.time"), (["data.history=long"], "a length")):
        with pytest.raises(UsageError, match=said):
            project.spec(*overrides)
