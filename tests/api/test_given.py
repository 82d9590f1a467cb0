import io
import json
import shutil

import numpy as np
import pytest
import torch
from months import JANUARY, SMALL, SMALL_WORDS, month
from PIL import Image
from torchvision.datasets import ImageFolder
from torchvision.transforms import ToTensor

from vidcl import InputError, Learner, read_clip
from vidcl.api import staging
from vidcl.features.cached_feed import CachedFeed


@pytest.fixture(scope="module")
def pairs(shapes):
    return [(path, name) for name in JANUARY for path in sorted((shapes / "videos" / name).iterdir())[:5]]


@pytest.fixture(scope="module")
def learner(pairs):
    learner = Learner(overrides=SMALL)
    learner.learn(iter(pairs))
    return learner


@pytest.fixture(scope="module")
def unseen(shapes):
    return [max((shapes / "videos" / name).iterdir()) for name in JANUARY]


def test_pairs_give_the_model_that_their_folders_give(learner, shapes, unseen, tmp_path):
    direct = Learner(overrides=SMALL)
    direct.learn(month(shapes, tmp_path, JANUARY, slice(5)))
    assert [p.score for p in direct.predict(unseen)] == pytest.approx([p.score for p in learner.predict(unseen)])


def test_a_clip_is_the_same_as_a_path_bytes_or_pixels(learner, unseen):
    file, frames = unseen[0], read_clip(unseen[0], 32)
    forms = [str(file), file.read_bytes(), frames, frames.permute(0, 2, 3, 1).numpy(), frames.transpose(0, 1) / 255]
    predictions = learner.predict(forms)
    assert [p.path for p in predictions] == [str(file), "item 1", "item 2", "item 3", "item 4"]
    assert [p.energy for p in predictions] == pytest.approx([predictions[0].energy] * 5, abs=1e-3)
    assert [p.label for p in learner.predict(torch.stack([read_clip(path) for path in unseen]))] == JANUARY
    photo = Image.fromarray(frames[0].permute(1, 2, 0).numpy())
    photo.save(png := io.BytesIO(), "png")
    assert learner.predict(png.getvalue()) == learner.predict(photo)
    assert "not a readable video" in learner.predict(b"no video")[0].error
    with pytest.raises(InputError, match="not int"):
        learner.predict(3)


def test_embeddings_and_nearest_clips(vidcl, learner, pairs, unseen):
    paths, vectors = learner.embed([pairs[0][0], unseen[0].read_bytes()])
    assert (paths, vectors.dtype) == ([str(pairs[0][0]), "item 1"], np.float32)
    state = learner.state
    assert (state.memory.stored_features(state.embedder) - torch.from_numpy(vectors[0])).norm(dim=1).min() < 0.01
    learner.save("model")
    nearest = json.loads(vidcl("predict", "model", pairs[0][0], "--nearest", 2, "--json"))["nearest"]
    assert (nearest[0]["path"], nearest[0]["label"]) == (str(pairs[0][0]), JANUARY[0])
    assert nearest[0]["distance"] < 0.02 < nearest[1]["distance"]
    assert f"  like {pairs[0][0]}" in vidcl("predict", "model", pairs[0][0], "--nearest", 1)


def test_evaluate_lists_wrong_clips_and_confusions(vidcl, learner, shapes, unseen, tmp_path):
    shutil.copy(unseen[0], month(shapes, tmp_path / "test", JANUARY[1:], slice(7, 8)) / JANUARY[1])
    learner.save("model")
    report = vidcl("evaluate", "model", "test")
    assert "1 of GreenBar taken for RedDisc" in report
    assert f"{tmp_path / 'test' / 'GreenBar' / unseen[0].name}: GreenBar, taken for RedDisc" in report
    assert learner.evaluate([(read_clip(path), "GreenBar") for path in unseen]).mistakes[0].name == "item 0"


def test_a_torchvision_data_set_is_learnt_with_its_class_names(image_store):
    files, learner = image_store.parent / "files", Learner(overrides=SMALL)
    photos = ImageFolder(files / "train", transform=ToTensor())
    assert learner.learn(torch.utils.data.Subset(photos, range(14))).new_classes == photos.classes[:2]
    assert learner.learn(photos).repeated == 14
    assert learner.classes == photos.classes
    assert learner.embed(photos[0][0]).vectors == pytest.approx(learner.embed(photos.imgs[0][0]).vectors)
    assert learner.evaluate(ImageFolder(files / "test")).clips == 12


def test_items_of_other_shapes_and_faulty_ones(pairs):
    learner, (first, second, third) = Learner(overrides=SMALL), (read_clip(path) for path, _ in pairs[:3])
    items = [(first, torch.zeros(2, 9), 7), {"video": second, "label": torch.tensor(7)}, (third, "x", "day 1")]
    update = learner.learn([*items, (pairs[3][0].read_bytes(), "x"), ("gone.mp4", "x")])
    assert (learner.classes, update.clips, update.skipped) == (["7", "x"], 4, {"gone.mp4": "no such file"})
    assert sorted(clip.path for clip in learner.clips()) == ["item 0", "item 1", "item 2", "item 3"]
    faults = {"must be .clip, label": [first], "not 0.5": [(first, 0.5)], "holds no clips": [], "not int": 3}
    for message, data in faults.items():
        with pytest.raises(InputError, match=message):
            learner.learn(data)


def test_an_update_that_was_stopped_goes_on_where_it_was(vidcl, shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("VIDCL_CACHE_SIZE", "0")
    monkeypatch.setattr(staging, "PART_SECONDS", 0)
    monkeypatch.setattr("vidcl.features.feeds.CPU_CLIPS", 1)
    counts, real, data = [], CachedFeed._encode, month(shapes, tmp_path / "data", JANUARY)

    def encode(feed, frames, clips):
        counts.append(clips)
        if len(counts) == 9:
            raise KeyboardInterrupt
        return real(feed, frames, clips)

    monkeypatch.setattr(CachedFeed, "_encode", encode)
    vidcl("learn", "model", data, *SMALL_WORDS, fails=True)
    assert sum(path.stat().st_size for path in (tmp_path / "model").rglob("*")) < 8 * 110_000
    assert "Learnt 12 clips" in vidcl("learn", "model", data, *SMALL_WORDS)
    assert sum(counts[9:]) == 4 + 6  # and the blank and noise clips
    vidcl("learn", "unbroken", data, *SMALL_WORDS)
    resumed, unbroken = ({path.name for path in (tmp_path / name).iterdir()} for name in ("model", "unbroken"))
    assert resumed == unbroken
