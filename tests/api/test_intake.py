"""What the commands and `Learner` make of a user's folders and lists, from end to end."""

import json
import os
import shutil
import unicodedata
import zlib
from pathlib import Path

import numpy as np
import pytest
from months import SMALL, SMALL_WORDS
from pictures import frames, photos, save_all
from PIL import Image
from workbooks import write_workbook

from vidcl import InputError, Learner
from vidcl.data import generated


def clips(root, *names):
    """A different short video under each name."""
    for name in names:
        rng = np.random.default_rng(zlib.crc32(os.fsencode(Path(root).name + name)))
        generated.write_video(Path(root, name), generated.draw_clip("RedDisc", rng)[:4])
    return Path(root)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("intake")
    learner = Learner(overrides=SMALL)
    learner.learn(clips(folder / "first", "bus/1.mp4", "bus/2.mp4", "cat/1.mp4", "cat/2.mp4"))
    learner.save(folder / "model")
    return folder / "model"


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "model")


def words(command, model, data):
    return ("prepare", "folder", data, "--out", "store") if command == "prepare" else (command, model, data)


COMMANDS = ["prepare", "learn", "predict", "evaluate", "calibrate"]


@pytest.mark.parametrize("command", COMMANDS)
def test_what_may_be_footage_is_named_and_fails_the_command(vidcl, model, command):
    data = clips("data", "bus/1.mp4", "bus/2.mp4", "bus/3.mp4")
    (data / "bus" / "take.r3d").write_bytes(b"\0RED2" * 50)
    (data / "bus" / "labels.json").write_text("{}")
    (data / "cat").symlink_to("unplugged")
    printed = vidcl(*words(command, model, data), fails=True)
    assert "take.r3d: " in printed
    assert "cat: no such file" in printed
    assert "1 files that are not footage (.json), ignored, such as data/bus/labels.json" in printed
    assert "Error: 2 clips" in printed


def test_a_run_reports_recordings_on_both_sides_of_a_given_split(vidcl):
    names = [f"{part}/{label}/day1/1.mp4" for part in ("train", "test") for label in ("bus", "cat")]
    vidcl("prepare", "folder", clips("data", *names, "test/cat/day2/1.mp4", "train/bus/day2/1.mp4"), "--out", "store")
    printed = vidcl("train", "learn", "data.root=store", "data.tasks=1", "output=run", *SMALL_WORDS)
    assert "Evaluated on 3 clips (test); 2 of them come from 2 source videos" in printed


def test_sidecar_files_alone_are_named_and_fail_nothing(vidcl, model):
    data = clips("data", "bus/1.mp4")
    (data / "bus" / "1.srt").write_text("hello")
    assert "1.srt" in vidcl("evaluate", model, data)
    assert len(vidcl("predict", model, data, "--json").splitlines()) == 1


def test_a_video_with_an_unknown_extension_is_read(model, tmp_path):
    data = clips(tmp_path / "data", "bus/1.mp4", "bus/2.mp4")
    (data / "bus" / "2.mp4").rename(data / "bus" / "2.recording")
    learner = Learner.load(model)
    assert [prediction.error for prediction in learner.predict(data)] == [None, None]
    assert learner.evaluate(data).clips == 2


def test_folders_that_differ_only_in_how_an_accent_is_encoded(vidcl, model):
    data = clips("data", *(f"{unicodedata.normalize(form, 'café')}/1.mp4" for form in ("NFC", "NFD")))
    if len(list(data.iterdir())) == 1:
        pytest.skip("this file system does not keep them apart")
    assert "Learnt 2 clips. " in vidcl("learn", model, data)
    assert Learner.load(model).classes == ["bus", "cat", "café"]
    assert "1 classes; clips: 1 train, 1 test" in vidcl("prepare", "folder", data, "--out", "store")


def test_photos_are_separate_clips_and_frames_are_one(vidcl, model):
    save_all(photos(6), Path("data/bus/phone"), "IMG_{:04d}.png")
    save_all(frames(6), Path("data/cat/take"), "IMG_{:04d}.png")
    assert "clips: 6 train, 1 test" in vidcl("prepare", "folder", "data", "--out", "store")
    assert "on 7 clips" in vidcl("evaluate", model, "data")
    assert "on 7 clips" in vidcl("calibrate", model, "data")
    assert "on 12 clips" in vidcl("evaluate", model, "data", "--no-frame-folders")
    assert "on 2 clips" in vidcl("evaluate", model, "data", "--frame-folders")
    learner = Learner.load(model)
    counts = [len(learner.predict(folder)) for folder in ("data", "data/bus/phone", "data/cat/take")]
    assert counts == [7, 6, 1]
    assert [len(learner.predict("data", frame_folders=choice)) for choice in (True, False)] == [2, 12]
    assert "Learnt 7 clips" in vidcl("learn", model, "data")


def test_frames_beside_their_optical_flow(model, tmp_path):
    for folder in ("plain", "with_flow"):
        save_all(frames(6), tmp_path / folder, "img_{:05d}.jpg")
    for axis in "xy":
        save_all([Image.new("L", (64, 48), 128)] * 5, tmp_path / "with_flow", f"flow_{axis}_{{:05d}}.jpg")
    learner = Learner.load(model)
    (plain,), (with_flow,) = (learner.predict(tmp_path / folder) for folder in ("plain", "with_flow"))
    assert with_flow.top == plain.top


def test_a_list_with_other_headings_as_csv_and_as_workbook(vidcl, model):
    generated.write_video(Path("long.mp4"), generated.draw_clip("RedDisc", np.random.default_rng(0)))
    rows = [["path", "label", "start_time", "end_time", "set", "Notes"]]
    rows += [["long.mp4", "bus", start, start + 0.5, part, "x"] for start, part in enumerate(["train", "test"])]
    Path("list.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    write_workbook(Path("list.xlsx"), {"Clips": rows})
    printed = vidcl("learn", model, "list.csv")
    assert all(part in printed for part in ("Learnt 1 clips", "on 1 clips", "not read: 'Notes'"))
    update = Learner.load(model).learn("list.xlsx")
    assert (update.clips, update.repeated, update.held_out.clips) == (0, 1, 1)


def test_spellings_of_one_class(vidcl, model):
    data = clips("data", "bus /1.mp4", "CAT/1.mp4", "Dog/1.mp4", "dog/2.mp4", "Push Ups/1.mp4", "PushUps/1.mp4")
    assert "nearly the same name, kept apart: 'Push Ups', 'PushUps'" in vidcl("learn", model, data)
    assert Learner.load(model).classes == ["bus", "cat", "Dog", "Push Ups", "PushUps"]
    assert list(Learner.load(model).evaluate(clips("later", "DOG /1.mp4")).per_class) == ["Dog"]


def test_a_lone_class_named_train(model, tmp_path):
    assert Learner.load(model).learn(clips(tmp_path / "data", "train/1.mp4", "train/2.mp4")).new_classes == ["train"]


def test_a_corrupt_file_alone_in_val_costs_only_itself(vidcl, model):
    data = clips("data", "train/dog/1.mp4", "train/dog/2.mp4", "val/dog/broken.mp4")
    (data / "val" / "dog" / "broken.mp4").write_text("no video")
    assert vidcl("learn", model, data, fails=True).count("val/dog/broken.mp4: not a readable video") == 1
    assert Learner.load(model).classes == ["bus", "cat", "dog"]
    with pytest.raises(InputError, match="dog/broken.mp4: not a readable video"):
        Learner.load(model).learn(data / "val")


@pytest.mark.parametrize("command", ["learn", "predict", "evaluate", "calibrate"])
def test_a_long_list_of_missing_files_is_cut_short(vidcl, model, command):
    clips(".", "there.mp4")
    names = ["there.mp4", *(f"gone{number}.mp4" for number in range(300))]
    Path("list.csv").write_text("path,label\n" + "".join(f"{name},bus\n" for name in names))
    given = names if command == "predict" else ["list.csv"]
    printed = vidcl(command, model, *given, fails=True)
    assert printed.count("no such file") == 20
    assert "and 280 more, which `--all` lists" in printed
    assert vidcl(command, model, *given, "--all", fails=True).count("no such file") == 300


def test_control_characters_are_spelt_out_except_in_json(vidcl, model):
    name = "a\x1b[2J\rb\nc"
    data = clips("data", f"{name}/1.mp4", f"{name}/2.mp4")
    (data / name / "bad\x07.mp4").write_text("no video")
    printed = [vidcl(*words(command, model, data), fails=True) for command in COMMANDS]
    printed += [vidcl("inspect", model), vidcl("inspect", "store")]
    for text in printed:
        assert text.replace("\n", "").isprintable()
        assert r"a\x1b[2J\rb\nc" in text or r"a\x1b[2J b c" in text
    assert r"gone\x1b" in vidcl("evaluate", model, "gone\x1b", fails=True)
    assert json.loads(vidcl("predict", model, data / name / "1.mp4", "--json"))["path"] == f"data/{name}/1.mp4"
