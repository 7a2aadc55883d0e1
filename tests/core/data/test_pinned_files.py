import time
from types import SimpleNamespace

import pytest

from retrainer.core.data import pinned_files, preparation
from retrainer.core.data.pinned_files import SettledFiles, pin_files, wait_until_settled
from retrainer.core.errors import TransientError
from retrainer.core.spec.sections.triggers import NewData
from retrainer.core.workspace.listing import local_listing
from tests.project import customers
from tests.records import dataset

HALF = '0.1,3,"bas'


def test_a_run_keeps_to_the_files_that_had_settled_whatever_comes_and_goes(project):
    folder = project.folder / "parts"
    folder.mkdir()
    project.write_spec(data={"path": "parts/*.csv", "target": "churn"})
    spec = project.spec()
    assert local_listing(spec) == {}
    for number, name in enumerate("abc"):
        customers(100, number).to_csv(folder / f"{name}.csv", index=False)
    pinned, known = pin_files(spec), SettledFiles.of(local_listing(spec), set())
    (folder / "half.csv").write_text(HALF)
    assert dataset(project, pinned=pinned).rows == 300
    # Or it would be copied with the code.
    assert folder / "half.csv" in spec.data_paths
    (folder / "a.csv").unlink()
    assert dataset(project, pinned=pin_files(spec, wait_until_settled(spec, NewData(), known))).rows == 200


def test_a_file_that_is_written_again_after_it_settled_is_waited_for(project, monkeypatch):
    spec, text = project.spec(), customers(400).to_csv(index=False)
    known, chunks = SettledFiles.of(local_listing(spec), set()), [text[:100], text[:4000], text]
    project.data_file.write_text(chunks.pop(0))
    now = [0]

    def sleep(seconds):
        now[0] += seconds
        if chunks:
            project.data_file.write_text(chunks.pop(0))

    monkeypatch.setattr(
        pinned_files, "time", SimpleNamespace(time=time.time, monotonic=lambda: now[0], sleep=sleep)
    )
    cut = wait_until_settled(spec, NewData(), known)
    assert (chunks, now, cut.growing) == ([], [70], set())


@pytest.mark.parametrize("mode", ["a", "w"])
def test_a_growing_file_is_read_to_its_last_whole_line_but_a_rewritten_one_is_not(
    anywhere, monkeypatch, mode
):
    spec, digest = anywhere.spec(), preparation.file_digest
    whole = preparation.version_of(anywhere.data_file)
    known = SettledFiles.of(local_listing(spec), {"data.csv"})

    def write(text, mode):
        with anywhere.data_file.open(mode) as file:
            file.write(text)

    def busy(path, length):
        found = digest(path, length)
        write(customers(400, 1).to_csv(index=False, header=mode == "w"), mode)
        return found

    write(HALF, "a")
    monkeypatch.setattr(preparation, "file_digest", busy)
    pinned = pin_files(spec, wait_until_settled(spec, NewData(), known))
    write('ic",no\n', "a")
    if mode == "w":
        with pytest.raises(TransientError, match="changed while"):
            dataset(anywhere, pinned=pinned)
    else:
        data = dataset(anywhere, pinned=pinned)
        assert (data.rows, data.version) == (300, whole)
