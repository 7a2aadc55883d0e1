import random

import pytest

from retrainer.core.errors import UsageError
from retrainer.core.jobs.budget import check_budget, limits_for, worst_case
from tests.records import request

SWEEP = "sweep.search_space.max_depth={type: randint, upper: 9}"


def test_locally_nothing_is_limited_unless_asked_and_on_azure_everything_is(project):
    assert set(vars(limits_for(project.spec(SWEEP))).values()) == {None}
    assert all(vars(limits_for(project.spec(SWEEP, "workspace=azure"))).values())


def test_no_limit_on_azure_is_under_a_minute(project):
    limits = limits_for(
        project.spec(SWEEP, "workspace=azure", "train.limits.timeout=5", "sweep.limits.timeout=9")
    )
    assert (limits.job, limits.trial, limits.sweep) == (60, 60, 60)


def test_jobs_with_no_limit_share_what_the_others_leave_of_the_budget(project):
    changes = (SWEEP, "sweep.limits.timeout=3600", "budget.max_node_hours=10")
    limits = limits_for(project.spec(*changes))
    assert (limits.job, limits.sweep, limits.trial) == (3600, 3600, 3600)
    assert request(project, "budget.max_node_hours=6").timeout == 3600


def test_a_run_is_refused_or_its_limits_keep_it_within_its_budget(project):
    source, refused = random.Random(0), 0
    keys = ("train.limits.timeout", "sweep.limits.timeout", "sweep.limits.trial_timeout")
    for _ in range(150):
        budget, trials, at_once = source.uniform(0.1, 40), source.randint(1, 30), source.randint(1, 8)
        given = {key: round(source.uniform(1, 9000), 1) for key in keys if source.random() < 0.4}
        spec = project.spec(
            *(SWEEP, f"workspace={source.choice(['local', 'azure'])}", f"budget.max_node_hours={budget}"),
            *(f"sweep.limits.max_total_trials={trials}", f"sweep.limits.max_concurrent_trials={at_once}"),
            *(f"{key}={seconds}" for key, seconds in given.items()),
        )
        limits = limits_for(spec)
        assert limits.job >= given.get("train.limits.timeout", 60)
        sweep = min(trials * limits.trial, min(trials, at_once) * (limits.sweep or float("inf")))
        if (4 * limits.job + sweep) / 3600 <= budget:
            check_budget(spec)
            continue
        refused += 1
        with pytest.raises(
            UsageError, match=f"could use {worst_case(spec, limits, timed=False):.4g} node-hours"
        ):
            check_budget(spec)
    assert 10 < refused < 100
