import shutil
import subprocess
import zipfile
from importlib.metadata import version

import pandas as pd
import pytest

from retrainer.backends.local.envs.resolve import ensure_environment, preview_environment, python_of
from retrainer.core.code.dependencies import packages_for
from retrainer.core.errors import RetrainerError, RowsStoppedError, UsageError
from retrainer.core.records import Packages
from tests.batches import flipped
from tests.project import customers, need


def wheel(folder, release):
    """A package that is on no index, so that these builds need no download."""
    info = f"tiny_lib-{release}.dist-info"
    folder.mkdir(exist_ok=True)
    with zipfile.ZipFile(folder / f"tiny_lib-{release}-py3-none-any.whl", "w") as archive:
        archive.writestr("tiny_lib.py", f"RELEASE = {release!r}")
        archive.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tiny-lib\nVersion: {release}\n")
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        archive.writestr(f"{info}/RECORD", "")
    return f"--find-links {folder}"


def release_in(workspace, environment):
    python = python_of(workspace.layout, environment)
    return subprocess.check_output(
        [python, "-c", "import tiny_lib; print(tiny_lib.RELEASE)"], text=True
    ).strip()


def test_the_current_interpreter_serves_when_it_has_the_packages(project):
    dependencies = ["python>=3.9", "pip", "numpy", {"pip": [f"scikit_learn=={version('scikit-learn')}"]}]
    project.write_spec(environment={"conda_file": {"dependencies": dependencies}})
    environment = ensure_environment(project.workspace.layout, packages_for(project.spec()))
    assert not environment.built
    assert environment.resolved["numpy"] == version("numpy")
    assert not project.workspace.resources.restore_environment(environment).built
    assert not project.home.exists()


@pytest.mark.parametrize(
    "packages",
    [
        {"pip": ["numpy<1"]},
        {"python": "=3.7"},
        {"conda": ["numpy=1.1"]},
        {"pip": ["pandas[spss]"]},
        {"conda": ["git"]},
    ],
)
def test_the_current_interpreter_does_not_serve_otherwise(project, packages):
    assert preview_environment(project.workspace.layout, Packages(**packages)) is None


def test_the_same_dependencies_build_once_and_a_changed_pin_builds_again(project, tmp_path):
    for release in ("1.0", "2.0"):
        links = wheel(tmp_path / "wheels", release)

    def ensure(text):
        (project.folder / "env.yml").write_text(text)
        project.write_script(environment={"conda_file": "env.yml"})
        packages = packages_for(project.spec()).model_copy(update={"support": ()})
        return ensure_environment(project.workspace.layout, packages)

    first = ensure(f"dependencies: [{{pip: [{links}, tiny-lib==1.0]}}]")
    same = ensure(f"name: renamed\ndependencies:\n- pip\n- pip:\n  - Tiny_Lib == 1.0  # why\n  - {links}")
    assert (first.reused, same.reused, same.version) == (False, True, first.version)
    assert len(list((project.home / "environments").iterdir())) == 1
    second = ensure(f"dependencies: [{{pip: [{links}, tiny-lib==2.0]}}]")
    assert len(list((project.home / "environments").iterdir())) == 2
    assert [release_in(project.workspace, each) for each in (first, second)] == ["1.0", "2.0"]


def test_a_lost_environment_comes_back_with_the_versions_that_it_had(project, tmp_path):
    resources = project.workspace.resources
    original = ensure_environment(
        project.workspace.layout, Packages(pip=(wheel(tmp_path / "wheels", "1.0"), "tiny-lib"))
    )
    wheel(tmp_path / "wheels", "2.0")
    shutil.rmtree(project.home / "environments")
    assert release_in(project.workspace, resources.restore_environment(original)) == "1.0"


def test_a_failed_build_shows_its_log_and_is_not_cached(project, tmp_path):
    packages = Packages(pip=("--no-index", wheel(tmp_path / "wheels", "1.0"), "tiny-lib==2.0"))
    with pytest.raises(RetrainerError, match="could not be built") as failure:
        ensure_environment(project.workspace.layout, packages)
    assert "tiny-lib==2.0" in failure.value.log
    assert preview_environment(project.workspace.layout, packages) is None
    wheel(tmp_path / "wheels", "2.0")
    assert ensure_environment(project.workspace.layout, packages).resolved == {"tiny-lib": "2.0"}


@pytest.mark.integration
@pytest.mark.slow
def test_conda_packages_are_really_installed(project, tmp_path):
    need(shutil.which("micromamba") or shutil.which("conda"), "micromamba or conda")
    packages = Packages(python="=3.11", conda=("zstd",), pip=(wheel(tmp_path / "wheels", "1.0"), "tiny-lib"))
    environment = ensure_environment(project.workspace.layout, packages)
    program = python_of(project.workspace.layout, environment).with_name("zstd")
    assert environment.resolved["zstd"] in subprocess.check_output([program, "--version"], text=True)
    assert release_in(project.workspace, environment) == "1.0"


def test_conda_packages_without_conda_name_the_remedy(project, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match="micromamba"):
        ensure_environment(project.workspace.layout, Packages(conda=("zstd",)))


@pytest.mark.usefixtures("prefect_server")
@pytest.mark.slow
def test_a_script_trains_and_is_scored_in_a_built_environment_with_another_mlflow(project, tmp_path):
    requirements = [wheel(tmp_path / "wheels", "1.0"), "tiny-lib", "mlflow-skinny==3.18.*"]
    body = "import mlflow, tiny_lib; mlflow.log_metric('release', float(tiny_lib.RELEASE)); save(output, 0)"
    project.write_script(body, environment={"pip_requirements": requirements})
    assert project.run().outcome == "promoted"
    training, scoring = project.jobs()
    assert training.metrics == {"release": 1.0}
    assert training.environment.built
    assert scoring.environment.version == training.environment.version


@pytest.mark.slow
@pytest.mark.usefixtures("prefect_server")
def test_a_tutorial_script_on_python_3_8_and_mlflow_2_is_registered_and_checks_new_rows(project):
    body = """
    import mlflow.sklearn, pandas
    from sklearn.linear_model import LogisticRegression
    rows = pandas.read_csv(data)
    mlflow.sklearn.log_model(LogisticRegression().fit(rows[["usage"]], rows["churn"]), "model")
    """
    dependencies = ["python=3.8", {"pip": ["mlflow-skinny==2.12.2", "scikit-learn", "setuptools"]}]
    project.write_script(body, environment={"conda_file": {"dependencies": dependencies}})
    result = project.run()
    assert (result.outcome, result.metric) == ("promoted", "roc_auc")
    assert project.jobs("score")[0].environment.python.startswith("3.8.")
    project.write_data(pd.concat([customers(), flipped(customers(300, 1))]))
    with pytest.raises(RowsStoppedError, match="backwards"):
        project.run()
