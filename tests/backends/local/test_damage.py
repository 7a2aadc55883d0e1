"""Each kind of file in the state folder is cut short, overwritten or deleted in turn."""

import json
import re
import shutil
from functools import cache

import pytest
from mlflow.store.model_registry.sqlalchemy_store import SqlAlchemyStore
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore as TrackingStore

from retrainer.backends.local.state.gc import collect
from retrainer.core.errors import DamagedFileError
from retrainer.core.system.damage import note_once
from tests.project import Project, customers

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("prefect_server", "warm_jobs")]

DAMAGE = {
    "cut": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
    "overwritten": lambda file: file.write_bytes(b"\xff" * file.stat().st_size),
    "deleted": lambda file: file.unlink(),
}
# With one of these gone, nothing can go on until a person has acted.
FATAL = ("retrainer-state.json", "mlflow.db")


class Trained:
    """Two versions, and a copy of the state folder to go back to."""

    def __init__(self, folder):
        self.project = project = Project(folder)
        project.write_spec(train={"inputs": {"model": "linear"}}, promote={"when": "always"})
        project.run()
        self.grow(400)
        self.champion = project.run().model.path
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
def trained_once(tmp_path_factory):
    """Not made here, since a test's own fixtures must be there first."""
    return cache(lambda: Trained(tmp_path_factory.mktemp("damage")))


@pytest.fixture
def trained(trained_once, warm_jobs):
    trained_once().reset()
    return trained_once()


def damage(file, how):
    file.chmod(0o644)
    DAMAGE[how](file)


def check(trained, cli, file, commands):
    """A command either works or names the file. The `cli` fixture lets a traceback through."""
    for words in commands:
        code, output, errors = cli(*words, "--spec", trained.project.spec_file)
        if file.name in FATAL and code:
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
        assert outcome(file) == expected or file.name in FATAL, file


@pytest.mark.parametrize(
    "pattern", ["jobs/*-train-*/state.json", "jobs/*-train-*/request.json", "datasets/*/train.csv"]
)
def test_a_run_names_the_file_and_goes_on(trained, cli, pattern):
    file = max(trained.project.home.glob(pattern), key=lambda each: each.stat().st_mtime_ns)
    damage(file, "cut")
    code, _, errors = cli("run", "--spec", trained.project.spec_file)
    assert (code, errors.count(f"Note: {file} is damaged. ")) == (0, 1), errors
    assert (trained.project.versions()[-1].path / "model.pkl").read_bytes() == trained.model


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

    for file in project.home.glob(f"*/{trained.champion.name}/**/model.pkl"):
        damage(file, "cut")
    for sealed in (True, False):
        code, _, errors = cli("predict", project.data_file, "--spec", project.spec_file)
        assert (code, f"{trained.champion / 'model.pkl'} is damaged" in errors) == (1 if sealed else 2, True)
        assert "columns" not in errors
        shutil.rmtree(project.home / "checksums", ignore_errors=True)
