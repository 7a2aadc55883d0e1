"""A spec's pictures on their way to a split, with no job."""

import shutil

import pandas as pd
import pytest

from retrainer.core.errors import UsageError
from retrainer.core.lifecycle.plan import make_plan
from retrainer.core.lifecycle.preflight import suited_to
from retrainer.core.records import Run
from retrainer.programs.portable.cells.images import HASH_LENGTH
from tests.pictures import picture, write_classes

DATA = {"path": "photos", "target": "label"}


def sides(project, *overrides):
    project.workspace.layout.create()
    data = project.workspace.resources.ensure_data(project.spec(*overrides), None, Run("test"))
    folder = project.home / "datasets" / data.id
    return data, *(pd.read_csv(folder / f"{name}.csv") for name in ("train", "holdout"))


@pytest.mark.parametrize("split", [{}, {"key": "owner"}, {"time": "day"}])
def test_copies_of_a_picture_are_never_on_both_sides(project, split):
    photos, rows = write_classes(project.folder / "photos", range(60)), []
    for number, file in enumerate(sorted(photos.glob("*/*"))):
        label, seed = file.parent.name, int(file.stem)
        picture(label, seed, (96, 80)).save(file.with_suffix(".jpg"), quality=90)
        rows += [
            (f"photos/{label}/{file.stem}.{kind}", label, seed) for kind in ("png", "jpg")[: 1 + number % 2]
        ]
    frame = pd.DataFrame(rows, columns=["image", "label", "seed"]).sample(frac=1, random_state=0)
    others = {"owner": [f"o{n}" for n in range(90)], "day": pd.date_range("2025", periods=90)}
    project.write_data(frame.assign(**{name: others[name] for name in split.values()}))
    project.write_spec(data={"path": "data.csv", "target": "label", "drop": ["seed"]}, split=split)

    data, trained, held = sides(project)

    assert not set(trained.image.str[:HASH_LENGTH]) & set(held.image.str[:HASH_LENGTH])
    assert held.seed.nunique() == held.image.str[:HASH_LENGTH].nunique() > 5
    assert (
        (len(trained) + len(held) < 90) == bool(split) == ("show a held-out picture" in " ".join(data.notes))
    )


def test_a_bare_spec_gets_the_pytorch_trainer_and_moving_the_files_changes_nothing(project):
    write_classes(project.folder / "photos", range(60))
    project.write_spec(data=DATA, sweep={"search_space": {"epochs": {"type": "choice", "values": [1, 2]}}})
    data = sides(project)[0]
    (project.folder / "photos/red/0000.png").rename(project.folder / "photos/red/zzz.png")
    shutil.make_archive(project.folder / "moved", "zip", project.folder / "photos")

    spec = suited_to(project.spec(), data)

    assert (spec.train.model_name.partition("@")[0], list(spec.sweep.search_space)) == (
        "facebook/dinov2-small",
        ["epochs"],
    )
    assert sides(project, "data.path=moved.zip")[0].id == data.id


def test_a_table_s_trainer_refuses_pictures_and_a_plan_stores_none(project):
    write_classes(project.folder / "photos", range(60))
    project.write_spec(data=DATA, train={"trainer": "sklearn"})

    with pytest.raises(UsageError, match="This trainer does not take them"):
        make_plan(project.workspace, project.spec())

    assert not (project.home / "images").exists()
