"""A pipeline comes apart into steps, and its mistakes are named before any of them starts."""

import pytest
import yaml

from retrainer.backends.local.job_files import review
from retrainer.core.spec.job_files.loading import load_job_file
from retrainer.core.spec.job_files.pipelines import pipeline_of

FIT = {
    "name": "fit",
    "version": 1,
    "type": "command",
    "code": "src",
    "command": "fit ${{inputs.rows}} ${{inputs.rate}} $[[--seed ${{inputs.seed}}]] ${{outputs.model}}",
    "inputs": {
        "rows": {"type": "uri_folder"},
        "rate": {"type": "number", "default": "1e-3", "min": 0, "max": 1},
        "fast": {"type": "boolean", "default": False},
        "seed": {"type": "integer", "optional": True},
    },
    "outputs": {"model": {"type": "mlflow_model"}},
}
ROWS = {"rows": {"path": "rows"}}


@pytest.fixture
def written(tmp_path):
    """Writes a pipeline beside a folder of components, and loads it."""
    for folder in ("parts/src", "rows"):
        (tmp_path / folder).mkdir(parents=True)
    inner = {
        "type": "pipeline",
        "inputs": {"given": {"type": "uri_folder"}, "rate": {"type": "number", "default": 0.5}},
        "outputs": {"best": {"type": "mlflow_model"}},
        "jobs": {
            "fit": {
                "component": "fit.yml",
                "inputs": {"rows": "${{parent.inputs.given}}", "rate": "${{parent.inputs.rate}}"},
                "outputs": {"model": "${{parent.outputs.best}}"},
            }
        },
    }
    endless = {"type": "pipeline", "jobs": {"again": {"type": "pipeline", "component": "endless.yml"}}}
    for name, component in {"fit": FIT, "inner": inner, "endless": endless}.items():
        (tmp_path / f"parts/{name}.yml").write_text(yaml.safe_dump(component))

    def write(jobs, *overrides, **fields):
        (file := tmp_path / "pipeline.yml").write_text(
            yaml.safe_dump({"type": "pipeline", "jobs": jobs, **fields})
        )
        return load_job_file(file, overrides)

    return write


def fit(**inputs):
    return {"component": "parts/fit.yml", "inputs": inputs}


def test_a_component_gets_its_defaults_and_its_own_folder_and_a_nested_pipeline_is_flattened(
    written, tmp_path
):
    jobs = {
        "after": {
            "command": "ls ${{inputs.model}}",
            "inputs": {"model": "${{parent.jobs.both.outputs.best}}"},
        },
        "both": {
            "type": "pipeline",
            "component": "parts/inner.yml",
            "inputs": {"given": "${{parent.inputs.rows}}"},
        },
        "seeded": fit(rows="${{parent.inputs.rows}}", seed="${{ parent.inputs.seed }}", fast=1)
        | {
            "environment_variables": {"TITLE": "seed ${{parent.inputs.seed}}"},
            "outputs": {"model": "${{parent.outputs.made}}"},
        },
    }

    found = pipeline_of(written(jobs, "inputs.seed=7", inputs=ROWS | {"seed": 0}, outputs={"made": None}))

    nested, seeded = (found.steps[name].file.job for name in ("both.fit", "seeded"))
    assert list(found.steps)[-1] == "after"
    assert (found.steps["after"].links, found.outputs) == (
        {"model": ("both.fit", "model")},
        {"made": ("seeded", "model")},
    )
    assert (nested.values, seeded.values) == (
        {"rate": 0.5, "fast": False},
        {"seed": 7, "fast": True, "rate": 0.001},
    )
    assert ["--seed" in each.script for each in (nested, seeded)] == [False, True]
    assert (nested.code, nested.data) == (tmp_path / "parts/src", {"rows": tmp_path / "rows"})
    assert (seeded.environment_variables, seeded.outputs["model"].type) == (
        {"TITLE": "seed 7"},
        "mlflow_model",
    )


def reads(step):
    return {
        "command": "true",
        "inputs": {"x": f"${{{{parent.jobs.{step}.outputs.out}}}}"},
        "outputs": {"out": None},
    }


@pytest.mark.parametrize(
    ("jobs", "said"),
    [
        ({"a": reads("b"), "b": reads("a")}, "in a cycle: a -> b -> a"),
        (
            {"clean": {"command": "true"}, "b": reads("claen")},
            "reads from claen, which is no step. Did you mean 'clean'",
        ),
        ({"a": {"command": "true"}, "b": reads("a")}, "Step b: Nothing fills ${{parent.jobs.a.outputs.out}}"),
        ({"a": fit(rows="${{parent.inputs.row}}")}, "Did you mean 'parent.inputs.rows'"),
        ({"a": fit()}, "Step a: It lacks the input rows. Give it: --set jobs.a.inputs.rows.path=PATH"),
        ({"a": fit(**ROWS, rte=1)}, "no input rte. Did you mean 'rate'"),
        ({"a": fit(**ROWS, rate=2)}, "its max is 1"),
        ({"a": fit(**ROWS, seed="seven")}, "its type is integer"),
        ({"a": fit(rows=3)}, "takes data"),
        ({"a": fit(**ROWS) | {"outputs": {"modle": None}}}, "no output modle"),
        ({"a": fit(rows={"path": "azureml:rows:1"})}, "--set jobs.a.inputs.rows.path=PATH"),
        ({"a": fit(rows="${{parent.inputs.far}}")}, "Step a: inputs.rows is azureml:far:1"),
        ({"a": fit(rows="${{parent.inputs.far}}")}, "--set inputs.far.path=PATH"),
        ({"a": fit(rows={"path": "gone"})}, "gone, which does not exist"),
        (
            {"a": {"component": "azureml:fit@latest"}},
            "only Azure has. Give its file: --set jobs.a.component=PATH",
        ),
        ({"a": {"component": "parts/gone.yml"}}, "Step a: There is no file"),
        ({"a": {"component": "parts/endless.yml"}}, "nested 10 deep"),
        *(
            ({"a": {"type": kind}}, f"type {kind} runs only on Azure")
            for kind in ("spark", "automl", "parallel")
        ),
        ({"a": {"command": "true", "distribution": {"type": "mpi"}}}, "--set jobs.a.distribution=null"),
        ({"a": {"command": "true", "enviroment": "x"}}, "Did you mean 'environment'"),
        ({"a": None}, "needs settings"),
        (["a"], "jobs should hold names"),
    ],
)
def test_a_mistake_is_named(written, jobs, said):
    _, obstacles = review(written(jobs, inputs=ROWS | {"far": {"path": "azureml:far:1"}}))

    assert said in " ".join(obstacles)


def test_the_set_that_an_obstacle_names_gets_round_it(written):
    jobs = {"a": {"component": "azureml:fit@latest", "inputs": {"rows": {"path": "azureml:rows:1"}}}}

    assert review(written(jobs, "jobs.a.component=parts/fit.yml", "jobs.a.inputs.rows.path=rows"))[1] == []


@pytest.mark.usefixtures("written")
def test_a_command_component_is_a_job_by_itself_and_a_specs_training_step(tmp_path, project):
    job = load_job_file(tmp_path / "parts/fit.yml", ["inputs.rows=../rows", "inputs.seed=3"]).job
    project.write_spec(train={"file": str(tmp_path / "parts/fit.yml"), "inputs": {"rate": 0.2}})

    train = project.spec().train

    assert (job.name, job.values, job.data) == (
        None,
        {"rate": 0.001, "fast": False, "seed": 3},
        {"rows": tmp_path / "rows"},
    )
    assert train.inputs == {"rate": 0.2, "fast": False}
    assert ("${{inputs.data}}" in train.command, train.command.endswith("${{outputs.model}}")) == (True, True)
