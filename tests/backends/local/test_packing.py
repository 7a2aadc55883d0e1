"""Older data is kept as chunks that versions share, and comes back whole."""

import shutil

import numpy as np
import pytest

from retrainer.backends.local.state.layout import Layout
from retrainer.backends.local.state.packing import is_packed, pack, unpack, unused_chunks
from tests.project import customers


def stored(layout, name, content):
    (file := layout.data / name / "rows.csv").parent.mkdir(parents=True)
    file.write_bytes(content)
    return file


@pytest.mark.parametrize("seed", range(3))
def test_a_file_that_has_grown_or_been_edited_adds_little_and_each_comes_back_whole(tmp_path, seed):
    layout, random = Layout(tmp_path), np.random.default_rng(seed)
    first, at = random.bytes(2_000_000), int(random.integers(2_000_000))
    contents = [first, first + random.bytes(20_000), first[:at] + b"an edit" + first[at:]]
    files = [stored(layout, f"v{n}", each) for n, each in enumerate(contents)]
    added = [pack(layout, each) for each in files]
    assert (max(added[1:]) < 0.07 * added[0], any(each.exists() for each in files)) == (True, False)
    assert list(unused_chunks(layout)) == []
    for file, content in zip(files, contents, strict=True):
        unpack(layout, file.parent)
        assert file.read_bytes() == content


def test_a_damaged_chunk_leaves_its_file_missing_and_the_same_bytes_mend_it(tmp_path):
    layout, content = Layout(tmp_path), np.random.default_rng(0).bytes(200_000)
    pack(layout, file := stored(layout, "v1", content))
    next(layout.packed.glob("chunks/*/*")).write_bytes(b"torn")
    unpack(layout, file)
    assert (file.exists(), is_packed(layout, file)) == (False, False)
    file.parent.rmdir()
    pack(layout, stored(layout, "v2", content))
    unpack(layout, file)
    assert file.read_bytes() == content


@pytest.mark.slow
def test_after_gc_an_older_version_is_restored_and_faces_new_rows(project, cli, prefect_server, warm_jobs):
    rows, spec = customers(12_600), ("--spec", project.spec_file)
    for count, threshold in ((12_000, 1), (12_200, 0.5), (12_400, 0)):
        project.write_data(rows[:count])
        project.write_script(threshold=threshold)
        assert project.run().outcome == "promoted"

    def files():
        return {
            e: e.read_bytes() for name in ("data", "datasets") for e in (project.home / name).rglob("*.csv")
        }

    before = files()
    assert cli("gc", "--seconds=0", *spec)[0] == 0
    assert len(files()) == len(before) - 1
    assert cli("gc", *spec)[0] == 0
    assert sum(map(len, files().values())) < 0.35 * sum(map(len, before.values()))

    assert cli("model", "rollback", *spec)[0] == 0
    project.write_data(rows)
    project.write_script(threshold=0.05)
    assert project.run().rival == "version 4"
    for file in before:
        unpack(Layout(project.home), file)
    assert before.items() <= files().items()

    assert cli("gc", *spec)[0] == 0
    shutil.rmtree(project.home / "packed/chunks")
    project.run()
    assert project.data_file.read_bytes() in files().values()
