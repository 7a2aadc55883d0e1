"""Each kind of file in the state folder is cut short, overwritten or deleted in turn."""

import json
import re
import shutil

import pytest
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as TrackingStore

from retrainer.backends.local.data import opaque_data
from retrainer.backends.local.gc import collect
from retrainer.core.base.damage import note_once
from retrainer.core.errors import DamagedFileError
from retrainer.core.registry.approval import approve
from tests.project import Project, customers

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server", "warm_jobs")]

DAMAGE = {
    "cut": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "overwritten": lambda file: file.write_bytes(b"\xff" * file.stat().st_size),
    "deleted": lambda file: file.unlink(),
}
# With one of these gone, nothing can go on until a person has acted.
FATAL = ("retrainer-state.json", "mlflow.db")
# These stop the commands that need them.
NEEDED = re.compile("|".join([*FATAL, "endpoint.json", "findings.json", "/approvals/"]))
LOSS = {"primary_metric": "log_loss"}


class Trained:
    """Two approved versions, a sweep, an endpoint and monitoring, with a copy to go back to."""

    def __init__(self, folder, cli):
        self.project = project = Project(folder)
        project.write_spec(
            train={"inputs": {"model": "linear"}}, promote={"when": "always", "approval": True}
        )
        for rows in (300, 400):
            self.grow(rows)
            project.run()
            approve(project.workspace, project.name, "", "test", "")
            sweep = {"search_space": {"C": {"type": "choice", "values": [3, 30]}}, "objective": LOSS}
            project.change_spec(sweep=sweep, deploy={"batch": True}, monitor=True)
        project.change_spec(promote={"when": "always"})
        self.champion = project.run().model.path
        for words in (["predict", project.data_file], ["monitor"]):
            assert cli(*words, "--spec", project.spec_file)[0] == 0
        self.backup = shutil.copytree(project.home, folder / "backup")
        self.model = (self.champion / "model.pkl").read_bytes()

    def grow(self, rows):
        self.project.write_data(customers(300))
        customers(200, seed=1)[: rows - 300].to_csv(
            self.project.data_file, mode="a", header=False, index=False
        )

    def reset(self):
        for store in (SqlAlchemyStore, TrackingStore):
            for engine in store._engine_map.values():
                engine.dispose()
        shutil.rmtree(self.project.home)
        shutil.copytree(self.backup, self.project.home)
        self.grow(400)
        note_once.cache_clear()

    def kinds(self):
        """The newest file of each kind."""
        files = (each for each in self.backup.rglob("*") if each.is_file() and each.stat().st_size)
        names = (str(e.relative_to(self.backup)) for e in sorted(files, key=lambda e: e.stat().st_mtime_ns))
        kinds = {
            re.sub(r"code/.*\.py$|[\dT.]+Z-\w+|[0-9a-f]{12,}|\w+\.svg", "*", name): name for name in names
        }
        return [self.project.home / name for name in kinds.values() if "__pycache__" not in name]


@pytest.fixture(scope="module")
def made():
    """Holds the project, which is not made here, since a test's own fixtures must be there first."""
    return []


@pytest.fixture
def trained(made, warm_jobs, cli, tmp_path_factory):
    if not made:
        made.append(Trained(tmp_path_factory.mktemp("damage"), cli))
    made[0].reset()
    return made[0]


def damage(file, how):
    file.chmod(0o644)
    DAMAGE[how](file)


def check(trained, cli, file, commands):
    """A command either works or names the file. The `cli` fixture lets a traceback through."""
    for words in commands:
        code, output, errors = cli(*words, "--spec", trained.project.spec_file)
        if NEEDED.search(str(file)) and code:
            assert file.name in errors, (file, words, errors)
            assert len(errors.splitlines()) > 1
        else:
            assert code == 0, (file, words, errors)
        yield output


def test_any_one_damaged_file_spoils_nothing_else(trained, cli):
    project, kinds = trained.project, trained.kinds()
    assert len(kinds) > 50
    for number, file in enumerate(kinds):
        for how in ["cut", "deleted"] if file.name in FATAL else [list(DAMAGE)[number % 3]]:
            trained.reset()
            damage(file, how)
            list(check(trained, cli, file, [["job", "list"], ["gc"], ["model", "list"], ["plan"]]))
            if file.name not in FATAL:
                path = project.workspace.models.fetch(champion := project.versions()[-1])
                assert (champion.version, (path / "model.pkl").read_bytes()) == (2, trained.model), file
                assert json.loads(project.workspace.resources.schema(champion.lineage.data))["features"]


@pytest.mark.soak
@pytest.mark.timeout(7200)
@pytest.mark.parametrize("how", DAMAGE)
def test_after_any_one_damaged_file_predictions_and_the_next_retrain_are_the_same(trained, cli, how):
    def outcome(file):
        commands = [["predict", trained.backup.with_name("new.csv")], ["history"], ["run", "--json"]]
        trained.grow(500)
        predicted, _, ran = check(trained, cli, file, commands)
        return predicted, ran and json.loads(ran).get("challenger"), ran and json.loads(ran).get("champion")

    customers(5, seed=2).to_csv(trained.backup.with_name("new.csv"), index=False)
    expected = outcome(trained.project.spec_file)
    for file in trained.kinds():
        trained.reset()
        damage(file, how)
        assert outcome(file) == expected or NEEDED.search(str(file)), file


@pytest.mark.parametrize(
    "pattern", ["jobs/*-train-*/state.json", "jobs/*-train-*/request.json", "datasets/*/train.csv"]
)
def test_a_run_names_the_file_and_goes_on(trained, cli, pattern):
    file = max(trained.project.home.glob(pattern), key=lambda each: each.stat().st_mtime_ns)
    damage(file, "cut")
    jobs = len(list(trained.project.home.glob("jobs/*")))
    code, _, errors = cli("run", "--spec", trained.project.spec_file)
    assert len(trained.project.jobs()) == jobs
    assert (code, errors.count(f"Note: {file} is damaged. ")) == (0, 1), errors
    assert (trained.project.versions()[-1].path / "model.pkl").read_bytes() == trained.model


@pytest.mark.parametrize("name", ["state", "request"])
def test_a_job_with_no_copy_of_its_damaged_record_is_started_again(trained, cli, name):
    folder = max(trained.project.home.glob("jobs/*-sweep-*"))
    (folder / f"{name}.copy").unlink()
    damage(folder / f"{name}.json", "cut")
    for words in (["job", "list"], ["run"]):
        note_once.cache_clear()
        code, _, errors = cli(*words, "--spec", trained.project.spec_file)
        assert (code, f"{folder / name}.json is damaged" in errors) == (0, True), errors
    assert trained.project.jobs("sweep")[-1].status == "completed"
    assert len(list(trained.project.home.glob("damaged/*"))) == (name == "request")


def test_gc_knows_the_versions_of_a_workspace_with_no_jobs(trained):
    project, champion = trained.project, trained.project.versions()[-1]
    for folder in ("jobs", "approvals"):
        shutil.rmtree(project.home / folder)
    (champion.path / "retrainer-lineage.json").unlink()
    collect(project.workspace, dry_run=False)
    assert project.workspace.resources.schema(champion.lineage.data)


def test_a_damaged_snapshot_is_replaced_by_the_same_bytes_under_another_name(project):
    (layout := project.workspace.layout).create()
    first = opaque_data(layout, project.data_file, store=True)
    damage(layout.data / first.source, "cut")
    again = opaque_data(layout, renamed := project.data_file.rename(project.folder / "feb.csv"), store=True)
    assert (layout.data / again.source).read_bytes() == renamed.read_bytes()


def test_gc_keeps_the_last_copy_of_a_model_and_a_model_with_none_is_named(trained, cli):
    project, first = trained.project, trained.project.versions()[0]
    whole = (first.path / "model.pkl").read_bytes()
    shutil.rmtree(first.path)
    # As release 0.1.0 left it, with no second copy of the lineage.
    (project.home / "checksums").rename(aside := project.home / "aside")
    assert collect(project.workspace, dry_run=False) == []
    with pytest.raises(DamagedFileError, match="version 1"):
        project.versions()

    aside.rename(project.home / "checksums")
    collect(project.workspace, dry_run=False)
    assert (project.workspace.models.fetch(first) / "model.pkl").read_bytes() == whole

    for file in list(project.home.rglob("model.pkl")):
        damage(file, "cut")
    for sealed in (True, False):
        code, _, errors = cli("predict", project.data_file, "--spec", project.spec_file)
        assert (code, f"{trained.champion / 'model.pkl'} is damaged" in errors) == (1 if sealed else 2, True)
        assert "columns" not in errors
        shutil.rmtree(project.home / "checksums", ignore_errors=True)
