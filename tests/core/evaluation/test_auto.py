"""`promote.when: auto`: the burden of proof follows what has changed."""

import json
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.gating import answers
from retrainer.core.errors import UsageError
from retrainer.core.evaluation.decision import Rival
from retrainer.core.evaluation.holdout import Holdout, Predictions
from retrainer.core.evaluation.recipe import Change, change_since
from retrainer.core.evaluation.verdicts import judge, judge_reported
from retrainer.core.jobs.budget import limits_for, worst_case
from retrainer.core.spec.schema import Promote
from tests.project import customers, grid
from tests.records import lineage, request

ROWS = 3000
TRUTH = (np.random.default_rng(0).random(ROWS) < 0.3).astype(int)
HOLDOUT = Holdout(TRUTH, np.arange(ROWS), ("no", "yes"))
SAME_DATA, NEW_RECIPE = Change(), Change(newer_data=True)
ROUTINE, REFIT = (
    Change(newer_data=True, same_recipe=True),
    Change(newer_data=True, same_recipe=True, refits=True),
)


def model(skill):
    return answers(skill * (TRUTH - 0.5) + np.random.default_rng(1).normal(size=ROWS))


def promotes(skill, change, holdout=HOLDOUT, rolled_back=None, **promote):
    rival = Rival(1, model(1.5))
    found = judge(
        Promote(**promote), "roc_auc", holdout, model(skill), rival, change=change, rolled_back=rolled_back
    )
    return found.outcome == "promoted"


@pytest.mark.parametrize(
    ("change", "least"), [(SAME_DATA, 2), (NEW_RECIPE, 1.5), (ROUTINE, 1.495), (REFIT, 1.3)]
)
def test_the_more_routine_a_retrain_the_less_it_must_show(change, least):
    skills = (0.5, 1.3, 1.495, 1.5, 2)
    assert [promotes(each, change) for each in skills] == [each >= least for each in skills]
    assert [promotes(each, change, when="better") for each in skills] == [each == 2 for each in skills]


def test_floors_slices_and_the_rollback_guard_hold_for_a_routine_retrain():
    north = np.arange(ROWS) < 600
    sliced = Holdout(TRUTH, np.arange(ROWS), ("no", "yes"), slices={"region": np.where(north, "n", "s")})
    assert promotes(np.where(north, 0.5, 2), ROUTINE)
    assert not promotes(np.where(north, 0.5, 2), ROUTINE, sliced)
    assert not promotes(1.5, ROUTINE, floor=0.95)
    assert not promotes(1.5, ROUTINE, rolled_back=2)
    assert not promotes(1.495, ROUTINE, min_class_rows=2000)


def test_a_few_wild_new_rows_do_not_hide_that_the_challenger_is_worse_on_all_others():
    random, new = np.random.default_rng(0), np.arange(500) >= 470
    sound, noise = random.normal(100, 20, 500), random.normal(size=500)
    holdout = Holdout(np.where(np.arange(500) >= 498, 100 * sound, sound), np.arange(500), new=new)
    ours, theirs = Predictions(sound + 40 * noise + 300 * new), Rival(1, Predictions(sound + 5 * noise))
    for change in (ROUTINE, NEW_RECIPE):
        found = judge(Promote(), "rmse", holdout, ours, theirs, change=change)
        assert (found.outcome, "470 older rows" in found.reason) == ("kept", True)


def test_suspect_rows_hold_back_even_a_better_challenger_but_only_under_auto():
    suspect = Change(newer_data=True, suspect_rows=True)
    assert [promotes(2, suspect, when=when) for when in ("auto", "better", "always")] == [False, True, True]


def test_self_reported_scores_follow_the_same_order():
    def outcome(ours, change):
        return judge_reported(Promote(), "dice", "maximize", ours, Rival(1, None), 0.8, change=change).outcome

    found = [
        [outcome(ours, change) for ours in (0.7, 0.799, 0.8)] for change in (SAME_DATA, NEW_RECIPE, ROUTINE)
    ]
    assert [each.count("promoted") for each in found] == [0, 1, 2]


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
    then = request(project, *before)
    champion = lineage(then.data, "job").model_copy(
        update={"jobs": ("job",), "environment": then.environment}
    )
    project.write_data(customers(2000))
    now = request(project, *after)
    for exists in (True, False):
        jobs = SimpleNamespace(get=lambda name, exists=exists: exists, request=lambda name: then)
        change = change_since(champion, jobs, project.spec(*after), now.data, now)
        assert (change.newer_data, change.same_recipe) == (True, same and exists)
    assert change_since(champion, jobs, project.spec(), then.data, then) == SAME_DATA


def test_a_scripts_recipe_has_its_code_and_its_sweep(project):
    project.write_script(sweep=grid(0, 1))
    then = request(project)
    champion = lineage(then.data, "job").model_copy(
        update={"jobs": ("job",), "environment": then.environment}
    )
    jobs = SimpleNamespace(get=bool, request=lambda name: then)
    project.write_data(customers(400))

    def is_same(*overrides):
        now = request(project, *overrides)
        return change_since(champion, jobs, project.spec(), now.data, now).same_recipe

    assert (is_same(), is_same(f"sweep={json.dumps(grid(0, 2))}")) == (True, False)
    project.write_script("save(output, 2)", sweep=grid(0, 1))
    assert not is_same()


def test_the_budget_counts_the_check_and_the_refit(project):
    def hours(*overrides):
        spec = project.spec("train.limits.timeout=3600", *overrides)
        return worst_case(spec, limits_for(spec))

    assert [hours(), hours("split.time=visits"), hours("split.time=visits", "promote.refit=false")] == [
        4,
        6,
        4,
    ]
    assert hours("data.checks={new_labels: ignore, new_inputs: ignore, leaks: warn}") == 3


def test_history_needs_a_time_and_a_length(project):
    for overrides, said in ((["data.history=365d"], "needs split.time"), (["data.history=long"], "a length")):
        with pytest.raises(UsageError, match=said):
            project.spec(*overrides)
