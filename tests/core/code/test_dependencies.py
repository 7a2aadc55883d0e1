import pytest

from retrainer.core.code.dependencies import packages_for, pip_name
from retrainer.core.errors import UsageError


def test_included_files_are_expanded_and_the_trainer_gets_what_it_needs(project):
    (project.folder / "env").mkdir()
    (project.folder / "env/more.txt").write_text("# why\nRequests >= 2  # because\n\npandas<3\n")
    (project.folder / "env/env.yml").write_text("dependencies: [python=3.12, pip, numpy, pip: [-r more.txt]]")
    packages = packages_for(project.spec("environment.conda_file=env/env.yml"))
    assert (packages.python, packages.conda) == ("=3.12", ("numpy",))
    assert packages.pip == ("pandas<3", "requests>=2", "scikit-learn", "scipy")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--index-url http://me:hunter2@127.0.0.1/simple", "holds a login"),
        ("--find-links http://127.0.0.1/wheels?sv=1&sig=hunter2", "or a token"),
        ("-r requirements.txt", "includes itself"),
        ("-r absent.txt", "does not exist"),
        ("-e .", "not a pip requirement"),
        ("numpy=1.2", "not a pip requirement"),
    ],
)
def test_a_requirement_that_cannot_be_honoured_is_refused(project, line, message):
    (project.folder / "requirements.txt").write_text(line)
    with pytest.raises(UsageError, match=message) as failure:
        packages_for(project.spec("environment.pip_requirements=requirements.txt"))
    assert "hunter2" not in str(failure.value)


def test_an_environment_gets_what_logging_a_model_needs_and_too_old_a_python_is_refused(project):
    project.write_script(environment={"conda_file": {"dependencies": ["python=3.8", "scikit-learn"]}})
    assert [pip_name(line) for line in packages_for(project.spec()).support] == [
        "pandas",
        "mlflow-skinny",
        "skops",
    ]
    with pytest.raises(UsageError, match=r"needs 3\.10 or newer"):
        packages_for(project.spec("train=null"))


def test_a_login_may_come_from_a_variable(project):
    line = "--index-url http://me:${TOKEN}@127.0.0.1/simple"
    project.write_spec(environment={"pip_requirements": [line]})
    assert packages_for(project.spec()).pip[0] == line
