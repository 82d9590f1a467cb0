import re
import shutil

import numpy as np
import pytest
from months import FEBRUARY, JANUARY, SMALL, SMALL_WORDS, month
from support import ROOT, tiny_config

from vidcl import InputError, Learner, read_clip
from vidcl.data import generated
from vidcl.memory import pictures

CLASSES = JANUARY + FEBRUARY
OTHER = {"model.backbone": "test_vit2", "model.size": 48}


@pytest.fixture(scope="module")
def learnt(shapes, tmp_path_factory):
    folder, learner = tmp_path_factory.mktemp("upgrading"), Learner(overrides=SMALL)
    learner.learn(month(shapes, folder / "gone", CLASSES))
    learner.save(folder / "model")
    shutil.rmtree(folder / "gone")
    return folder / "model"


@pytest.fixture
def model(learnt, tmp_path):
    return shutil.copytree(learnt, tmp_path / "model")


def test_an_upgrade_needs_no_videos_is_like_learning_afresh_and_can_be_undone(vidcl, model, shapes, tmp_path):
    held_out, words = month(shapes, tmp_path / "test", CLASSES, slice(6, 8)), [f"{k}={v}" for k, v in OTHER.items()]
    before, kept = vidcl("predict", model, held_out, "--json"), sorted(model.glob("pictures-*"))
    report = vidcl("upgrade", model, *words, "--dry-run", "--data", held_out)
    assert re.search(r"before: [\d.]+%, on the 8 clips given.\n.* after: [\d.]+%.*\n.* is unchanged", report)
    assert Learner.load(model).config.model.size == 32
    assert re.search(r"before: [\d.]+%, on the stored.*\n.* after: [\d.]+%", vidcl("upgrade", model, *words))
    upgraded, afresh = Learner.load(model), Learner(overrides=SMALL | OTHER)
    afresh.learn(month(shapes, tmp_path / "all", CLASSES))
    assert upgraded.config.model == afresh.config.model
    assert [p.label for p in upgraded.predict(held_out)] == [p.label for p in afresh.predict(held_out)]
    assert upgraded.clips() == Learner.load(model).clips() != []
    assert upgraded.learn(tmp_path / "all").repeated == 24
    assert sorted(model.glob("pictures-*")) == kept
    vidcl("undo", model)
    assert vidcl("predict", model, held_out, "--json") == before


def test_a_model_moves_to_a_recipe_that_trains_and_back(model, video_store, shapes):
    learner = Learner.load(model, {"false_alarms": 0.2})
    learner.upgrade(tiny_config(video_store, {"memory.size": 12}))
    assert (learner.config.method, len(learner.state.memory.clips), learner.config.false_alarms) == ("icarl", 12, 0.2)
    result = learner.upgrade("learn", SMALL)
    assert (result.clips, result.left_behind, len(learner.state.pictures.clips)) == (12, 12, 12)
    assert {clip.label for clip in learner.clips() if clip.label in clip.path} == set(CLASSES)
    with pytest.raises(InputError, match="--config"):
        learner.upgrade(overrides={"method": "icarl"})


def test_a_released_model_takes_pictures_when_its_clips_are_given_again(vidcl, shapes, tmp_path):
    shutil.copytree(ROOT / "tests" / "formats" / "v1" / "frozen", "old")
    assert "holds none at all. Give its clips to `vidcl learn` again" in vidcl("upgrade", "old", fails=True)
    assert "now holds pictures" in vidcl("learn", "old", month(shapes, tmp_path / "new", ["BlueBar"]))
    assert "holds none of the class" in vidcl("upgrade", "old", fails=True)


def test_known_clips_add_their_pictures_and_are_not_counted_twice(vidcl, shapes, tmp_path):
    data = month(shapes, tmp_path / "all", JANUARY, slice(4))
    assert "pictures" not in vidcl("learn", "model", data, *SMALL_WORDS, "memory.pictures=0")
    assert "It holds no pictures" in vidcl("inspect", "model")
    vidcl("calibrate", "model", shapes / "videos")
    report = vidcl("learn", "model", month(shapes, tmp_path / "half", JANUARY, slice(2)), "memory.pictures=9MB")
    assert all(words in report for words in ("Learnt 0 clips", "4 of those had no pictures", "now holds pictures"))
    assert "calibrated on: 8 held-out clips" in vidcl("inspect", "model")
    assert "4 of this model's 8 clips have no pictures" in vidcl("upgrade", "model", fails=True)
    assert "4 clips had no pictures" in vidcl("upgrade", "model", "--partial", "--dry-run")
    assert "now holds pictures" not in vidcl("learn", "model", data)
    assert "from the pictures of 8 clips" in vidcl("upgrade", "model", "--dry-run")
    assert "pictures of 8 clips" in vidcl("inspect", "model", "--verify", "--sheet", "sheet.png")


def test_the_pictures_show_the_clip(model, shapes):
    learner = Learner.load(model)
    clip = learner.clips()[0]
    original = read_clip(shapes / "videos" / clip.name, len(learner.frames(clip))).permute(0, 2, 3, 1).numpy()
    assert np.abs(learner.frames(clip.id) - original.astype(float)).mean() < 4
    assert learner.frames("no such id") is None


def test_pictures_are_larger_than_a_small_recipe_needs(tmp_path):
    generated.write_video(tmp_path / "large.mp4", [np.full((600, 800, 3), level, np.uint8) for level in (50, 200)])
    learner = Learner(overrides=SMALL)
    learner.learn([(tmp_path / "large.mp4", "a")])
    assert learner.frames(learner.clips()[0]).shape[:2] == (2, 512)


def test_a_full_budget_is_kept_to_and_shared_among_the_classes(model, shapes, tmp_path):
    budget = sum(path.stat().st_size for path in model.glob("pictures-*")) * 3 // 4
    learner = Learner.load(model, {"memory.pictures": budget})
    learner.learn(month(shapes, tmp_path / "more", ["BlueBar"]))
    learner.save(tmp_path / "smaller")
    assert budget / 2 < sum(path.stat().st_size for path in (tmp_path / "smaller").glob("pictures-*")) <= budget
    counts = np.unique([c.label for c in learner.clips() if learner.frames(c) is not None], return_counts=True)[1]
    assert len(counts) == 5
    assert counts.max() - counts.min() <= 1
    assert learner.upgrade().left_behind == 30 - counts.sum() > 0


def test_an_update_rewrites_few_files_and_a_learner_outlives_its_folder(shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "FILE_BYTES", 60_000)
    learner, model = Learner(overrides=SMALL | {"memory.pictures": "3MB"}), tmp_path / "model"
    learner.learn(shapes / "videos")
    learner.save(model)
    before, learner = set(model.glob("pictures-*")), Learner.load(model)
    learner.forget(clips=learner.clips()[0])
    learner.save(model)
    assert len(before) > 3
    assert len(before - set(model.glob("pictures-*"))) <= 2
    learner = Learner.load(model)
    shutil.rmtree(model)
    learner.save(tmp_path / "elsewhere")
    assert len(Learner.load(tmp_path / "elsewhere").state.pictures.clips) == 47
