"""A run, its plan and its budget all follow the table of job kinds."""

from functools import partial

import pytest

from retrainer.backends.local.jobs import LocalJobs
from retrainer.core.base.events import LifecycleStep
from retrainer.core.jobs.budget import limits_for, worst_case
from retrainer.core.jobs.kinds import train
from retrainer.core.jobs.table import JOB_KINDS, JobKind
from retrainer.core.lifecycle import steps
from retrainer.core.lifecycle.plan import make_plan
from retrainer.core.lifecycle.promotion import apply_verdict
from retrainer.core.records import Run
from tests.project import customers, grid

pytestmark = pytest.mark.integration


def auditing(context, step):
    """All that the file of a new kind holds."""
    changes = {"step": "audit", "parts": {"data": context.data.id, "step": step}, "command": f"echo {step}"}
    return train.request(context).model_copy(update=changes)


def retrained(project, name):
    """The jobs that the plan foresaw, and those that the run then started."""
    workspace, spec, run = project.workspace, project.spec(), Run(name)
    planned, before = make_plan(workspace, spec), len(project.jobs())
    workspace.connect(spec)
    judgement = steps.retrain(workspace, spec, steps.prepare_and_check(workspace, spec, run), run)
    apply_verdict(workspace, spec, judgement, run)
    new = [each for each in planned.steps if each.action == "create" and each.step in JOB_KINDS]
    return new, project.jobs()[before:]


def test_a_new_kind_of_job_is_one_function_and_one_row_in_any_step(project, monkeypatch):
    project.write_script()
    limited = project.spec("train.limits.timeout=3600")
    before, chosen = (
        worst_case(limited, limits_for(limited)),
        ["register data", "submit training", "run sweep", "gate"],
    )
    for step, name in zip(chosen, ["audit", "audit:2", "audit:3", "audit:4"], strict=True):
        row = JobKind(name, LifecycleStep(step), lambda spec: True, partial(auditing, step=step), step)
        monkeypatch.setitem(JOB_KINDS, name, row)
    # The processes that supervise a job have the table as it is written.
    monkeypatch.setattr(LocalJobs, "create", filed_under("features"))

    assert worst_case(limited, limits_for(limited)) == before + 4
    planned, started = retrained(project, "first")
    assert [each.why for each in planned if each.step == "audit"] == chosen
    assert [
        project.workspace.jobs.logs(job.name)[0].strip() for job in started if "-audit-" in job.name
    ] == chosen
    assert retrained(project, "again") == ([], [])


def filed_under(step):
    create = LocalJobs.create

    def creating(self, name, request):
        return create(
            self, name, request.model_copy(update={"step": step}) if request.step == "audit" else request
        )

    return creating


def test_a_plan_lists_the_jobs_that_its_run_starts_in_their_order(project):
    body = "log('fit', -abs(threshold)); save(output, threshold)"
    project.write_script(body, threshold=3, sweep=grid(0, 1), promote={"when": "always"})
    expected = {
        300: ["train", "score", "sweep", "score"],
        400: ["check", "train", "score", "sweep", "score", "score"],
    }
    for rows, kinds in expected.items():
        project.write_data(customers(400)[:rows])
        planned, started = retrained(project, str(rows))
        assert [each.step for each in planned] == [job.step for job in started] == kinds
        assert all(each.name in (None, job.name) for each, job in zip(planned, started, strict=True))


def test_jobs_are_listed_under_the_kinds_that_results_have_always_named():
    named = {
        "prepare",
        "check",
        "features",
        "train",
        "sweep",
        "ensemble",
        "score",
        "refit",
        "monitor",
        "batch",
        "job",
    }
    assert named <= {each.listed_as for each in JOB_KINDS.values()} <= JOB_KINDS.keys()
