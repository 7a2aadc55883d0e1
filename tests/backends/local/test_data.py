import shutil
from pathlib import Path

import pandas as pd
import pytest

from retrainer.backends.local.gc import collect
from retrainer.core.errors import TransientError
from retrainer.core.workspace.store import keep_options
from tests.project import customers
from tests.records import dataset


def test_a_then_b_then_a_gives_two_versions_and_the_first_still_reads_a(project):
    a = project.data_file.read_bytes()
    first = dataset(project)
    project.write_data(customers(seed=1))
    second = dataset(project)
    assert (project.home / "data" / first.version / "data.csv").read_bytes() == a
    project.data_file.write_bytes(a)
    third = dataset(project)
    assert (third.version, third.id, third.reused) == (first.version, first.id, True)
    assert {path.name for path in (project.home / "data").iterdir()} == {first.version, second.version}
    assert first.version != second.version


def test_the_parts_hold_every_labelled_row_once_and_training_lacks_dropped_columns(project):
    frame = customers()
    frame.loc[:2, "churn"] = None
    frame.loc[3, "visits"] = -200
    project.write_data(frame)
    made = dataset(project, "data.drop=[Plan]", "data.na_values=[-2e2]")
    train, holdout = (
        pd.read_csv(project.home / "datasets" / made.id / f"{p}.csv") for p in ("train", "holdout")
    )
    assert list(train) == ["usage", "visits", "churn"]
    both = pd.concat([train, holdout])
    assert sorted(both["usage"]) == sorted(frame["usage"][3:])
    assert both["visits"].isna().sum() == 1
    assert made.notes == (
        "'visits': read 1 cell in data.na_values as blank.",
        "3 rows have no 'churn' and were left out.",
    )


def test_a_file_that_changes_during_its_snapshot_is_not_registered(project, monkeypatch):
    copy = shutil.copyfile

    def writer_gets_in_first(source, destination):
        project.write_data(customers(rows=310))
        copy(source, destination)

    monkeypatch.setattr(shutil, "copyfile", writer_gets_in_first)
    with pytest.raises(TransientError, match="changed while"):
        dataset(project)
    assert not (project.home / "data").exists()


def test_gc_removes_the_options_that_no_job_needs_and_no_file_of_the_users_beside_them(project):
    (own := project.home / "records/2024/january/options.json").parent.mkdir(parents=True)
    own.write_text("{}")
    project.workspace.layout.create()
    options = Path(keep_options(project.workspace.store, project.name, "[1]").id)
    assert options.read_text() == "[1]"
    assert [each.path for each in collect(project.workspace, dry_run=False)] == [options.parent]
    assert (options.exists(), own.exists()) == (False, True)
