import json

import pytest
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore

from retrainer.backends.local.state.model_folder import REGISTRATION_FILE, ModelFolder, Registration
from retrainer.core.errors import RetrainerError
from retrainer.core.registry.rollback import roll_back

pytestmark = pytest.mark.usefixtures("prefect_server", "warm_jobs")


@pytest.mark.slow
def test_a_registry_that_lost_its_versions_stops_the_run_until_they_are_restored(project, cli):
    def restore():
        return [
            each["version"]
            for each in json.loads(cli("model", "restore", "--json", "--spec", project.spec_file)[1])
        ]

    def lose(backup=None):
        # Unlike a command, this process still has the file open.
        for engine in SqlAlchemyStore._engine_map.values():
            engine.dispose()
        for file in project.home.glob("mlflow.db*"):
            file.unlink()
        if backup:
            (project.home / "mlflow.db").write_bytes(backup)

    project.write_script(threshold=1)
    project.run()
    backup = (project.home / "mlflow.db").read_bytes()
    project.run("train.inputs.threshold=0")
    roll_back(project.workspace, "churn", None)
    before, jobs = project.versions(), len(project.jobs())
    assert restore() == []

    lose()
    with pytest.raises(RetrainerError, match=r"(?s)lost 3 versions.*retrainer model restore"):
        project.run("train.inputs.threshold=1.5")
    assert (len(project.jobs()), restore(), project.versions()) == (jobs, [1, 2, 3], before)
    assert project.run("train.inputs.threshold=1.5").outcome == "kept"

    lose(backup)
    assert (restore(), project.versions()) == ([2, 3], before)

    # As release 1dc790d stored them.
    for file in project.home.glob(f"models/*/{REGISTRATION_FILE}"):
        file.unlink()
    lose()
    assert (restore(), [each.lineage for each in project.versions()]) == (
        [1, 2, 3],
        [e.lineage for e in before],
    )

    # Neither a version that a person deleted nor a registration that a crash cut short is lost.
    project.mlflow.delete_model_version("churn", "2")
    assert [each.version for each in project.versions()] == [1, 3]
    ModelFolder(before[1].path).record(Registration())
    lose()
    assert restore() == [1, 3]
