import shutil

from months import SMALL, SMALL_WORDS, month

from vidcl import Learner
from vidcl.data import generated
from vidcl.seeding import stream


def clips_of(folder, label, count):
    for number in range(count):
        name = f"v_{folder.name}_g{number:02d}_c01.mp4"
        generated.write_video(folder / name, generated.draw_clip(label, stream(folder.name, number)))


def test_classes_that_do_not_differ_are_called_unlearnt(vidcl, tmp_path):
    for name in "abcd":
        clips_of(tmp_path / "data" / name, "RedDisc", 10)
    assert "has not learnt its classes" in vidcl("learn", "model", "data", *SMALL_WORDS)


def test_only_the_confused_pair_is_named(tmp_path):
    for name, label in {"twin": "RedDisc", "other twin": "RedDisc", "green": "GreenBar", "blue": "BlueDisc"}.items():
        clips_of(tmp_path / name, label, 10)
    (sentence,) = Learner(overrides=SMALL).learn(tmp_path).advice
    assert "'twin' for 'other twin'" in sentence or "'other twin' for 'twin'" in sentence
    assert "green" not in sentence


def test_a_class_with_few_recordings_is_named(shapes, tmp_path):
    month(shapes, tmp_path, ["RedDisc", "GreenBar"])
    shutil.rmtree(tmp_path / "GreenBar")
    advice = Learner(overrides=SMALL).learn(month(shapes, tmp_path, ["GreenBar"], slice(2))).advice
    assert "too few separate recordings: 'GreenBar' (2)." in advice[-1]
