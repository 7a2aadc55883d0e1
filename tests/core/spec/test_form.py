import pytest

from retrainer.core.errors import UsageError
from retrainer.core.spec.form import spec_from_form
from tests.project import grid


def filled(project, *overrides, data_path="", skip_sweep=False):
    return spec_from_form(project.spec_file, None, data_path, skip_sweep, overrides)


@pytest.mark.parametrize(
    "change",
    [
        "train.command=id",
        " train.command =id",
        "train={command: id}",
        "train.code=/",
        "train.environment_variables.BASH_ENV=x",
        "train.inputs_=1",
        "train.resources.docker_args=--privileged",
        "environment.pip_requirements=[other]",
        "compute=azureml:largest",
        "azure.workspace_name=other",
        "workspace=azure",
        "name=other",
        "notify.webhook=env:HOME",
        "budget=null",
    ],
)
def test_the_form_cannot_choose_what_is_executed_or_where(project, change):
    project.write_script()
    with pytest.raises(UsageError, match="The form cannot change"):
        filled(project, change)


def test_a_data_path_is_text_whatever_it_looks_like(project):
    for name in ("[2026] a: b.csv", "null", "12", '"é" \\x.csv', "{train: {command: id}}"):
        assert filled(project, data_path=f" {name}\n").data.path == project.folder / name
    assert filled(project, "", "  ") == project.spec()


def test_a_mistake_is_placed_in_the_form(project):
    with pytest.raises(UsageError, match=r"In the form: promote\.flor: unknown key"):
        filled(project, "promote.flor=1")


def test_skipping_the_sweep_keeps_what_depended_on_it(project):
    train = {"code": ".", "command": "run ${{search_space.threshold}}", "inputs": {"threshold": 0}}
    project.write_spec(data={"path": "data.csv"}, train=train, sweep=grid(0, 1))
    spec = filled(project, skip_sweep=True)
    assert (spec.sweep, spec.promote.metric, spec.promote.goal) == (None, "fit", "maximize")
    assert spec.file == project.spec_file
