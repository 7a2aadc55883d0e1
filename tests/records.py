"""Records for tests that need one without a run."""

from datetime import UTC, datetime

from retrainer.core.code.snapshot import code_for
from retrainer.core.data.positive_class import with_stakes
from retrainer.core.jobs.budget import with_limits
from retrainer.core.jobs.kinds.sweep import sweep_request
from retrainer.core.jobs.kinds.train import training_request
from retrainer.core.records import Environment, Job, Lineage, Packages, Run

ENVIRONMENT = Environment(version="e", built=False, packages=Packages(), python="3.11.0", resolved={})


def job(status, **fields):
    blank = {"name": "m-train-f-1", "pipeline": "m", "step": "train", "parts": {}, "code": "c", "tags": {}}
    return Job(**blank | fields, status=status, created=datetime.now(UTC), environment=ENVIRONMENT)


def dataset(project, *overrides, champion=None, pinned=None, rival_cutoffs=()):
    spec = project.spec(*overrides)
    if project.kind == "local":
        project.workspace.layout.create()
    return project.workspace.resources.ensure_data(spec, champion, Run("test", pinned=pinned), rival_cutoffs)


def request(project, *overrides):
    """The request for the spec's sweep, or for its training job if it has none."""
    spec, resources = project.spec(*overrides), project.workspace.resources
    data, code = dataset(project, *overrides), code_for(spec)
    data = with_stakes(spec, data) if data.task else data
    resources.ensure_code(code)
    environment = resources.ensure_environment(spec)
    training = training_request(spec, data, code, environment, resources.ensure_compute(spec))
    return with_limits(sweep_request(spec, data, training) if spec.sweep else training, spec)


def lineage(data, source):
    fields = {"run_id": None, "jobs": (), "code": "c", "inputs": {}, "metric": "roc_auc"}
    return Lineage(source=source, data=data, environment=ENVIRONMENT, **fields)
