import os
import unicodedata
from collections import Counter

import pytest
from folders import touch
from hypothesis import given
from hypothesis import strategies as st
from pictures import frames, photos, save_all
from PIL import ExifTags, Image
from support import noise

from vidcl import InputError
from vidcl.data import generated
from vidcl.data.decoding.frame_folders import frame_files
from vidcl.data.sources import own, ucf101
from vidcl.data.sources.naming import class_names


def names(root, **options):
    return [row.name for row in own.read_folder(root, **options).rows]


def groups(root, *files):
    """The stated group of each file; None where its content stands in for one."""
    touch(root, *files)
    by_name = {row.name: row.group for row in own.read_folder(root).rows}
    return [by_name[file] if "/" in by_name[file] or "_g" in by_name[file] else None for file in files]


def test_a_subfolder_is_one_group_on_both_sides_of_a_split(tmp_path):
    files = "train/cat/day1/a.mp4", "test/Cat/day1/b.mp4", "val/cat/day2/a.mp4", "train/cat/v_x_g01_c01.avi"
    assert groups(tmp_path, *files, "test/cat/c.mp4") == ["Cat/day1", "Cat/day1", "Cat/day2", "v_x_g01", None]


@pytest.mark.parametrize(("subfolder", "stated"), [("videos", False), ("trimmed", False), ("rec1", True)])
def test_the_only_subfolder_of_every_class_is_no_group_unless_numbered(tmp_path, subfolder, stated):
    files = [f"{split}/{label}/{subfolder}/1.mp4" for split in ("train", "test") for label in "ab"]
    assert groups(tmp_path, *files) == ([f"a/{subfolder}", f"b/{subfolder}"] * 2 if stated else [None] * 4)


def test_groups_are_found_below_a_folder_that_names_a_kind(tmp_path):
    files = "a/videos/ann/1.mp4", "a/images/ann/1.jpg", "b/videos/v_b_g02_c01.avi"
    assert groups(tmp_path, *files) == ["a/ann", "a/ann", "v_b_g02"]


@pytest.fixture
def lock(monkeypatch):
    """Refuse to list folders named `locked`, as the system does for anyone but root."""
    real = os.scandir

    def scandir(path):
        if str(path).endswith(("locked", "val")):
            raise PermissionError(13, "Permission denied", str(path))
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)


def test_a_folder_that_cannot_be_listed_is_handed_on_to_be_named(tmp_path, lock):
    touch(tmp_path, "a/1.mp4", "a/locked/1.mp4", "locked/1.mp4")
    assert sorted(names(tmp_path)) == ["a/1.mp4", "a/locked", "locked"]


def test_a_split_that_cannot_be_listed_is_an_error(tmp_path, lock):
    touch(tmp_path, "one/train/a/1.mp4", "one/val/a/1.mp4", "two/train/a/1.mp4")
    (tmp_path / "two" / "test").symlink_to("unplugged")
    for root, cause in [("one", r"val cannot be read \(Permission denied"), ("two", "a link to nothing")]:
        with pytest.raises(InputError, match=cause):
            own.read_folder(tmp_path / root)


def test_an_unreadable_folder_of_a_listed_set_is_named(tmp_path, lock, capsys):
    touch(tmp_path, "locked/a.avi")
    for part in ("train", "test"):
        (tmp_path / f"{part}list01.txt").write_text("A/a.avi")
    assert not ucf101.read(tmp_path, tmp_path).rows[0].found
    assert str(tmp_path / "locked") in capsys.readouterr().err


def test_links_that_lead_in_a_circle_are_followed_once(tmp_path):
    touch(tmp_path, "a/x/1.mp4", "a/y/2.mp4", "b/3.mp4")
    for link, target in [("a/x/to_y", "../y"), ("a/y/to_x", "../x"), ("a/up", "..")]:
        (tmp_path / link).symlink_to(target)
    assert names(tmp_path) == ["a/x/1.mp4", "a/x/to_y/2.mp4", "a/y/2.mp4", "a/y/to_x/1.mp4", "b/3.mp4"]


def test_what_is_left_out_is_counted_and_named(tmp_path):
    touch(tmp_path, "a/1.mp4", "a/1.srt", "a/2.srt", "a/Thumbs.db", "loose.mp4")
    (tmp_path / "empty").mkdir()
    assert own.read_folder(tmp_path).notes == {
        f"files that are not footage (.srt), ignored, such as {tmp_path / 'a' / '1.srt'}": 2,
        f"files outside any class folder, ignored, such as {tmp_path / 'loose.mp4'}": 1,
        f"class folders with no clips, ignored, such as {tmp_path / 'empty'}": 1,
    }


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["train/1.mp4"], {("train", "")}),
        (["train/videos/1.mp4"], {("train", "")}),
        (["train/1.mp4", "train/day1/1.mp4", "bus/1.mp4"], {("train", ""), ("bus", "")}),
        (["train/c1/1.jpg", "train/c1/2.jpg", "bus/1.mp4"], {("train", ""), ("bus", "")}),
        (["train/bus/1.mp4"], {("bus", "train")}),
        (["train/train/1.mp4", "Test /train/1.mp4"], {("train", "train"), ("train", "test")}),
        (["train/1.mp4", "test/1.mp4"], "no videos or images in class folders"),
        (["train/bus/1.mp4", "extra/bus/1.mp4"], "both split folders and 'extra'"),
    ],
)
def test_train_as_a_class_and_as_a_split(tmp_path, files, expected):
    touch(tmp_path, *files)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            own.read_folder(tmp_path)
    else:
        assert {(row.label, row.split) for row in own.read_folder(tmp_path).rows} == expected


def test_an_exact_match_wins_in_a_model_that_holds_two_spellings():
    known = ["Cat", "cat", "bus ", "bus", "van "]
    found = class_names([*known, "CAT", " cat", "van"], known, Counter())
    assert list(map(found.get, [*known, "CAT", " cat", "van"])) == [*known, "Cat", "cat", "van "]


@given(st.lists(st.text("aAéÉ e\u0301\u00a0", min_size=1, max_size=4).filter(str.strip), max_size=8))
def test_classes_do_not_depend_on_the_order_of_labels_and_are_found_again(labels):
    first = class_names(labels, [], Counter())
    assert class_names(labels[::-1], [], Counter()) == first
    retyped = [unicodedata.normalize("NFD", label.swapcase()) + " " for label in labels]
    again = class_names(retyped, sorted(set(first.values())), Counter())
    assert [again[label] for label in retyped] == [first[label] for label in labels]


def on_white(picture):
    backdrop = Image.new("RGB", (96, 72), "white")
    backdrop.paste(
        picture.resize((30 + picture.getpixel((0, 0))[0] // 8, 30 + picture.getpixel((0, 0))[1] // 8)), (20, 8)
    )
    return backdrop


SERIES = {
    "a slow pan": (frames(20), True),
    "a frame a second of a fast pan": (frames(20, step=20), True),
    "a cut every four frames": ([frame for seed in range(6) for frame in frames(4, seed=seed)], True),
    "two frames": (frames(2), True),
    "black frames": ([Image.new("RGB", (64, 48))] * 5, True),
    "photos": (photos(20), False),
    "two photos": (photos(2), False),
    "grey photos": ([photo.convert("L") for photo in photos(20)], False),
    "photos on white": (list(map(on_white, photos(20))), False),
    "photos with one copy": (photos(1) + photos(20), False),
}


@pytest.mark.parametrize("pattern", ["IMG_{:04d}.png", "{}.jpg"])
@pytest.mark.parametrize("kind", SERIES)
def test_frames_are_told_from_photos_by_their_look(tmp_path, kind, pattern):
    pictures, are_frames = SERIES[kind]
    save_all(pictures, tmp_path / "a" / "sub", pattern)
    assert len(names(tmp_path)) == (1 if are_frames else len(pictures))
    assert [len(names(tmp_path, frame_folders=choice)) for choice in (True, False)] == [1, len(pictures)]


def test_photos_of_one_kind_of_thing_are_photos(tmp_path, rng):
    for label in generated.CLASSES["shapes"]:
        save_all([Image.fromarray(generated.draw_clip(label, rng)[0]) for _ in range(10)], tmp_path / label / "phone")
    assert len(names(tmp_path)) == 60


@pytest.mark.parametrize("size", [(32, 32), (240, 320)])
def test_names_decide_where_the_pictures_show_nothing(tmp_path, size):
    pictures = list(map(Image.fromarray, noise(4, *size)))
    save_all(pictures, tmp_path / "a" / "phone", "IMG_{:04d}.png")
    save_all(pictures, tmp_path / "a" / "take", "img_{:05d}.png")
    assert names(tmp_path) == [*(f"a/phone/IMG_000{number}.png" for number in range(1, 5)), "a/take"]


def test_a_cameras_photos_of_one_place_are_photos_and_its_time_lapse_is_a_clip(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Make] = "Acme"
    save_all(frames(8, step=20), tmp_path / "a" / "walk", "{}.jpg", exif=exif)
    save_all(frames(8, step=0), tmp_path / "a" / "lapse", "{}.jpg", exif=exif)
    assert names(tmp_path) == ["a/lapse", *(f"a/walk/{number}.jpg" for number in range(1, 9))]


def test_frames_directly_in_a_class_folder_stay_separate_images(tmp_path):
    save_all(frames(3), tmp_path / "a")
    assert len(names(tmp_path)) == 3


@pytest.mark.parametrize("others", [("flow_x_{}.jpg", "flow_y_{}.jpg"), ("x_{}.jpg", "y_{}.jpg"), ("cover.jpg",)])
def test_only_the_frames_of_a_folder_are_its_clip(tmp_path, others):
    folder = save_all(frames(11), tmp_path / "a" / "take", "img_{}.jpg")
    for pattern in others:
        save_all(photos(10), folder, pattern)
    assert names(tmp_path) == ["a/take"]
    assert [file.name for file in frame_files(folder)] == [f"img_{number}.jpg" for number in range(1, 12)]


def test_a_second_series_of_real_pictures_is_not_dropped(tmp_path):
    for pattern in ("left_{}.jpg", "right_{}.jpg"):
        save_all(frames(3), tmp_path / "a" / "take", pattern)
    assert len(names(tmp_path)) == 6
