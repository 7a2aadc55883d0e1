"""Pictures as people save and arrange them."""

import csv
import shutil
import struct
import zlib

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageEnhance, ImageOps

from retrainer.programs.common.errors import InputError
from retrainer.programs.dataset.read_options import Reading
from retrainer.programs.images.layout import all_tables
from retrainer.programs.images.near_copies import SIDE, components
from retrainer.programs.images.snapshot import take_snapshot
from retrainer.programs.portable.cells.images import HASH_LENGTH, ImageError, picture_in
from tests.pictures import encoded, picture, write_classes

ORIGINAL = picture("red", 1)
GREY = ORIGINAL.convert("L")
TURNED = Image.Exif()
TURNED[274] = 6
HOLED = ORIGINAL.convert("RGBA")
HOLED.paste((0, 0, 0, 0), (0, 0, 20, 20))
WHITENED = ORIGINAL.copy()
WHITENED.paste("white", (0, 0, 20, 20))


def deep(factor):
    return Image.fromarray(np.asarray(GREY).astype(np.uint16) * factor)


@pytest.mark.parametrize(
    ("content", "seen"),
    [
        (encoded(ORIGINAL.rotate(90, expand=True), "JPEG", exif=TURNED, quality=95), ORIGINAL),
        (encoded(ORIGINAL.convert("CMYK"), "JPEG", quality=95), ORIGINAL),
        (encoded(ORIGINAL, "AVIF", quality=95), ORIGINAL),
        (encoded(GREY), GREY),
        (encoded(deep(257)), GREY),
        (encoded(deep(16), "TIFF"), GREY),
        (encoded(Image.fromarray(np.asarray(GREY, np.float32) / 255), "TIFF"), GREY),
        (encoded(HOLED), WHITENED),
        (encoded(ORIGINAL.quantize(), "GIF"), ORIGINAL),
    ],
    ids=["turned", "cmyk", "avif", "grey", "16 bits", "12 bits", "floats", "transparent", "palette"],
)
def test_a_picture_reads_as_it_looks(content, seen):
    found = np.asarray(picture_in(content, 64), float)

    assert abs(found - np.asarray(seen.convert("RGB"))).mean() < 3


@pytest.mark.parametrize("side", [9000, 60_000])
def test_too_many_pixels_are_refused_by_the_header_alone(side):
    content = bytearray(encoded(ORIGINAL))
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))

    with pytest.raises(ImageError, match="limit of 70,000,000 pixels"):
        picture_in(bytes(content), 64)


@pytest.fixture
def snapshot(tmp_path_factory):
    """Gives the rows to train on, the held-out ones, and the notes."""

    def take(source, stored=(), target=None, **reading):
        scratch = tmp_path_factory.mktemp("snapshot")
        taken = take_snapshot(
            all_tables(source, None, Reading(**reading), scratch, target=target), scratch, stored
        )
        sides = [
            side
            and pd.concat(pd.read_csv(each, dtype=str, sep=None, engine="python") for each in side.iterdir())
            for side in (taken.data, taken.holdout)
        ]
        return *sides, " ".join(taken.notes)

    return take


@pytest.mark.parametrize(
    ("folders", "trained", "held"),
    [
        (["."], 6, 0),
        (["export/all"], 6, 0),
        (["train"], 6, 0),
        (["train", "validation", "test"], 12, 6),
        (["data/Train", "data/val"], 6, 6),
        (["seg_train", "seg_test"], 6, 6),
    ],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_folders_are_classes_unless_they_are_a_split(tmp_path, snapshot, folders, trained, held, zipped):
    for number, folder in enumerate(folders):
        write_classes(tmp_path / "photos" / folder, range(6 * number, 6 * number + 6))
    for stray in ("Thumbs.db", "notes.txt", "._0000.png"):
        (tmp_path / "photos" / folders[0] / "red" / stray).write_text("stray")
    if zipped:
        shutil.make_archive(tmp_path / "photos", "zip", tmp_path, "photos")

    rows, holdout, notes = snapshot(tmp_path / ("photos.zip" if zipped else "photos"))

    assert (len(rows), 0 if holdout is None else len(holdout), notes) == (trained, held, "")
    assert (list(rows), set(rows.label)) == (["image", "label"], {"red", "blue"})


def table_of(folder, paths, name="rows.csv"):
    with (folder / name).open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows(
            [["photo", "weight", "y"], *([e, "1,5", "a"] for e in paths)]
        )
    return folder / name


def test_a_table_s_other_cells_stay_and_what_cannot_be_read_is_named_and_left_out(tmp_path, snapshot):
    write_classes(tmp_path, range(0, 20, 2))
    (tmp_path / "red/cut.png").write_bytes(encoded(ORIGINAL)[:300])
    Image.new("L", (30, 30), 7).save(tmp_path / "red/dark.JPG")
    paths = [f"red\\{n:04}.png" for n in range(0, 20, 2)]

    rows, _, notes = snapshot(
        table_of(tmp_path, [*paths, "red/cut.png", "gone.png", "N/A", "./red/dark.JPG"])
    )

    assert (len(rows), set(rows.weight)) == (11, {"1,5"})
    for said in (
        "is missing ('gone.png')",
        "damaged ('red/cut.png')",
        "1 in all: 'red/dark.JPG'",
        "Left out 3 of 14 rows",
    ):
        assert said in notes
    with pytest.raises(InputError, match="6 of 16 rows have no picture"):
        snapshot(table_of(tmp_path, [*paths, *(f"gone{n}.png" for n in range(6))]))


@pytest.mark.parametrize("way", ["../secret.png", "{folder}/secret.png", "link.png", "red/../../secret.png"])
def test_a_path_cannot_lead_outside_the_data_s_folder(tmp_path, snapshot, way):
    ORIGINAL.save(tmp_path / "secret.png")
    data = write_classes(tmp_path / "data", [0])
    (data / "link.png").symlink_to(tmp_path / "secret.png")

    with pytest.raises(InputError, match="leads outside"):
        snapshot(table_of(data, ["red/0000.png", way.format(folder=tmp_path)]))


def test_names_of_files_that_are_not_there_stay_text_unless_they_are_declared(tmp_path, snapshot):
    table = table_of(tmp_path, [f"avatar{n}.png" for n in range(10)])

    assert all_tables(table, None, Reading(), tmp_path) == []
    with pytest.raises(InputError, match="10 of 10 rows have no picture"):
        snapshot(table, types={"photo": "image"})


@pytest.mark.parametrize("cells", [[0, 2, 4, "", "", "", ""], [0, 2, 4] * 5], ids=["optional", "shared"])
def test_pictures_that_only_illustrate_rows_stay_text(tmp_path, cells):
    write_classes(tmp_path, [0, 2, 4])
    table = table_of(tmp_path, [each if each == "" else f"red/{each:04}.png" for each in cells])

    assert all_tables(table, None, Reading(), tmp_path) == []


def test_a_stray_folder_or_a_table_with_no_target_changes_no_split(tmp_path, snapshot):
    for number, split in enumerate(("train", "test", "samples")):
        write_classes(tmp_path / split, range(6 * number, 6 * number + 6))
    table_of(tmp_path, ["train/red/0000.png", "train/red/0002.png"], "train.csv")
    (tmp_path / "test.csv").write_text("photo\ntest/red/0006.png\n")

    rows, holdout, _ = snapshot(tmp_path, target="label")
    assert (rows.label.count(), set(holdout.label)) == (6, {"red", "blue"})
    rows, holdout, _ = snapshot(tmp_path, target="y")
    assert (len(rows), holdout) == (2, None)


def test_a_dark_frame_of_16_bits_stays_dark():
    assert np.asarray(picture_in(encoded(deep(1)), 64)).max() < 17


def test_near_copies_share_a_group_and_a_stored_picture_keeps_its_name(tmp_path, snapshot):
    write_classes(tmp_path, range(40))
    before = set(snapshot(tmp_path)[0].image)
    (tmp_path / "copies").mkdir()
    for seed in range(0, 10, 2):
        one = picture("red", seed)
        copies = [one.resize((96, 80)), ImageOps.mirror(one), ImageEnhance.Brightness(one).enhance(0.8)]
        for number, each in enumerate([*copies, one.crop((1, 0, 48, 39))]):
            each.save(tmp_path / f"copies/{seed}-{number}.jpg", quality=90)

    rows = snapshot(tmp_path, before)[0]

    assert before <= set(rows.image)
    sizes = rows.image.str[:HASH_LENGTH].value_counts()
    assert (sorted(sizes), set(sizes.index)) == ([1] * 35 + [5] * 5, {each[:HASH_LENGTH] for each in before})


def test_a_burst_of_thirty_frames_is_one_picture():
    random = np.random.default_rng(0)
    scenes = random.uniform(50, 200, (70, SIDE, SIDE, 3))
    frames = np.concatenate([scenes, scenes[0] + random.normal(0, 3, (30, SIDE, SIDE, 3))]).astype(np.uint8)

    assert len(set(components(frames, np.ones(100, bool)))) == 70


def test_parts_that_all_look_alike_are_no_copies():
    random = np.random.default_rng(0)
    part = random.uniform(50, 200, (SIDE, SIDE, 1))
    thumbnails = (part + random.normal(0, 2, (300, SIDE, SIDE, 1))).repeat(3, axis=3).astype(np.uint8)
    thumbnails[1] = thumbnails[0] + 9

    assert len(set(components(thumbnails, np.ones(300, bool)))) == 299
