"""A pipeline as a spec's `train`: what is refused before any job, and what its steps may cost."""

import pytest

from retrainer.core.errors import UsageError
from retrainer.core.jobs.budget import limits_for, node_seconds
from retrainer.core.lifecycle.preflight import check_spec
from tests.project import grid
from tests.training_pipelines import steps, write_pipeline

FIT, SCALE = steps()["fit"], steps()["scale"]


def changed(step, **keys):
    return step | {key: step.get(key, {}) | each for key, each in keys.items()}


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"deploy": {"online": True}}, "would start for every request"),
        ({"sweep": grid(1, 2)}, "Make its training step a sweep step"),
        ({"train": {"prepare": ["scal"]}}, "'scal', which is no step"),
        ({"train": {"prepare": ["fit"]}}, "fit, which trains"),
        ({"train": {"inputs": {"threshld": 1}}}, "no input 'threshld'"),
        ({"train": {"model_output": "fit.modl"}}, "which is no output"),
        ({"train": {"command": "true"}}, "each step has its own"),
        ({"jobs": {"other": FIT}}, "train.model_output: fit.model"),
        ({"jobs": {"fit": changed(FIT, inputs={"more": {"path": "scale"}})}}, "tracks only the data in"),
        ({"jobs": {"fit": changed(FIT, environment_variables={"DB_PASSWORD": "hunter2x"})}}, "a secret"),
        ({"fit": "mlflow.sklearn.log_model(m, registered_model_name='x')"}, "would get round the gate"),
        (
            {
                "jobs": {
                    "first": SCALE,
                    "scale": changed(SCALE, inputs={"raw": "${{parent.jobs.first.outputs.rows}}"}),
                }
            },
            "Name first too",
        ),
    ],
)
def test_a_mistake_is_named(project, given, said):
    write_pipeline(project, **given)

    with pytest.raises(UsageError, match=said):
        check_spec(project.spec())


def test_the_budget_counts_every_step_with_its_own_limit_and_nodes(project):
    fit = changed(
        FIT, limits={"timeout": 7200}, resources={"instance_count": 2}, distribution={"type": "pytorch"}
    )
    write_pipeline(project, {"fit": fit}, train={"limits": {"timeout": 600}})
    spec = project.spec()

    assert node_seconds(spec, limits_for(spec), "train") == 600 + 2 * 7200
    with pytest.raises(UsageError, match="max_node_hours"):
        check_spec(project.spec("budget.max_node_hours=4"))
