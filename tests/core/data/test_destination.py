import sqlite3
from contextlib import closing

import pytest

from retrainer.core.deploying.predictions_file import check_destination
from retrainer.core.errors import UsageError

FILES = "labels/may.csv holdout.csv rows.sql f.py rates.csv m.py requirements.txt input.csv new.csv job.yml"


@pytest.fixture
def spec(project):
    (project.folder / "labels").mkdir()
    for name in FILES.split():
        (project.folder / name).write_text("prediction,churn = add, 'rates.csv'\n")
    with closing(sqlite3.connect(project.folder / "shop.db")) as database:
        database.execute("create table t (a)")
    project.write_spec(
        data={
            "sql": {"url": "env:SHOP", "query_file": "rows.sql"},
            "target": "churn",
            "features": "f.py:add",
        },
        split={"path": "holdout.csv"},
        environment={"pip_requirements": "requirements.txt"},
        promote={"metric": "m.py:add", "goal": "maximize"},
        monitor={"labels": "labels", "key": "id"},
        deploy={"batch": {"input": "input.csv", "output": "scores"}},
    )
    return project.spec()


@pytest.mark.parametrize("name", [*FILES.split(), "shop.db", "retrainer.yaml"])
def test_no_file_that_the_spec_names_is_replaced_even_through_a_link(project, spec, name):
    (project.folder / "link").symlink_to(name)
    for output in (name, "link"):
        with pytest.raises(UsageError, match="would replace"):
            check_destination(project.folder / output, spec, project.folder / "new.csv")


def test_predictions_are_not_put_among_the_labels_but_may_replace_earlier_ones(project, spec):
    with pytest.raises(UsageError, match="would be read as a part of"):
        check_destination(project.folder / "labels/scores.csv", spec, "azureml:rows:1")
    project.write_script()
    (project.folder / "src/scores.csv").write_text("id,prediction\n")
    assert check_destination(project.folder / "src/scores.csv", project.spec(), project.data_file) is None
    with pytest.raises(UsageError, match="would replace"):
        check_destination(project.folder / "src/train.py", project.spec(), project.data_file)


@pytest.mark.parametrize("name", ["out.csv", "2026/out.csv", "2026/01/out.csv"])
def test_nor_where_the_datas_glob_would_match_them(project, name):
    (project.folder / "rows/2026/01").mkdir(parents=True)
    spec = project.spec("data.path=rows/**/*.csv")
    with pytest.raises(UsageError, match="would be read as a part of"):
        check_destination(project.folder / "rows" / name, spec, project.data_file)
    assert check_destination(project.folder / "out.csv", spec, project.data_file) is None
