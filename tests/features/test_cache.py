import os
import runpy
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import TAILS, Tiny, arguments, learn, start, tiny_config, weights
from torch import nn

from vidcl import InputError, Learner, model_folder
from vidcl.benchmark.run import run
from vidcl.data.clip_file import ClipFile, write_clips
from vidcl.data.clips import Clips
from vidcl.data.codecs import encode
from vidcl.features.cache import DiskCache
from vidcl.models.backbones import BACKBONES

ADAPTER = TAILS["adapter"]


def key(number):
    return f"{number:032x}"[::-1]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 200)), max_size=80))
def test_the_cache_keeps_to_its_limit_and_returns_only_what_was_put(tmp_path_factory, entries):
    cache, latest = DiskCache(tmp_path_factory.mktemp("cache"), limit=3300), {}
    for number, size in entries:
        latest[number] = bytes([number]) * size
        cache.put(key(number), latest[number])
        assert cache.get(key(number)) == latest[number]
        assert cache.usage()[1] <= 3300
    assert all(cache.get(key(number)) in (None, content) for number, content in latest.items())


def test_the_entries_used_longest_ago_go_first(tmp_path):
    cache = DiskCache(tmp_path, limit=1700)
    for number in range(40):
        cache.put(key(number), bytes(96))
        os.utime(next(tmp_path.rglob(key(number))), (number, number))
        cache.get(key(0))
    assert [cache.get(key(number)) is not None for number in (0, 1, 39)] == [True, False, True]


def test_a_damaged_or_misplaced_entry_is_a_miss(tmp_path):
    cache = DiskCache(tmp_path, limit=10**6)
    for number in range(3):
        cache.put(key(number), b"features" * 9)
    first, second, third = (next(tmp_path.rglob(key(number))) for number in range(3))
    shutil.copy(third, first)
    second.write_bytes(second.read_bytes()[:-1])
    assert [cache.get(key(number)) for number in range(3)] == [None, None, b"features" * 9]


def test_the_command_shows_and_clears_the_cache_and_spares_other_files(vidcl, empty_cache):
    cache = DiskCache.from_environment()
    cache.put(key(1), bytes(1996))
    (mine := next(empty_cache.rglob(key(1))).with_name("notes.txt")).write_text("mine")
    assert "1 encoded views in 2.0 KB" in vidcl("cache")
    assert "0 encoded views" in vidcl("cache", "--clear")
    assert mine.exists()


def test_a_bad_size_is_named(monkeypatch):
    monkeypatch.setenv("VIDCL_CACHE_SIZE", "plenty")
    with pytest.raises(InputError, match="VIDCL_CACHE_SIZE"):
        DiskCache.from_environment()


def test_a_run_is_the_same_with_a_cold_a_warm_an_unwritable_and_no_cache(video_store, encoded, tmp_path, monkeypatch):
    def result():
        encoded.clear()
        return weights(learn(*start(video_store, TAILS["last layers"]))), sum(encoded)

    (cold, work), (warm, none) = result(), result()
    (tmp_path / "file").touch()
    monkeypatch.setenv("VIDCL_CACHE", str(tmp_path / "file"))
    unwritable, _ = result()
    monkeypatch.setenv("VIDCL_CACHE_SIZE", "0")
    without, again = result()
    assert (none, again) == (0, work)
    assert work > 36
    assert all(torch.equal(cold, other) for other in (warm, unwritable, without))


def test_each_view_is_encoded_once_for_all_epochs_and_methods(image_store, encoded):
    changes = ADAPTER | {"augment.views": 3, "train.epochs": 25, "method": "finetune"}
    learn(*start(image_store, changes), 1)
    assert sum(encoded) == 3 * 14
    learn(*start(image_store, changes | {"train.batch_size": 5, "regularizers": "im"}), 1)
    assert sum(encoded) == 3 * 14


def test_what_was_encoded_before_a_kill_is_kept(video_store, encoded):
    def kill(training, _):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learn(*start(video_store, ADAPTER), on_step=kill)
    learn(*start(video_store, ADAPTER | {"method": "finetune"}), 1)
    assert sum(encoded) == 12


def fresh_and_cached(store, changes, clips, monkeypatch):
    cached = start(store, changes)[0].embedder.features(clips)
    with monkeypatch.context() as patch:
        patch.setenv("VIDCL_CACHE_SIZE", "0")
        return start(store, changes)[0].embedder.features(clips), cached


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"model.size": 20},
        {"model.segments": 3},
        {"model.mean": [0.1] * 3},
        {"augment.crop": "whole"},
        {"augment.interpolation": "bicubic"},
        {"train.precision": "bf16"},
    ],
    ids=str,
)
def test_another_encoder_or_view_never_gets_stale_features(video_store, empty_cache, monkeypatch, change):
    learner, scenario = start(video_store, ADAPTER)
    before = learner.embedder.features(scenario.test)
    fresh, cached = fresh_and_cached(video_store, ADAPTER | change, scenario.test, monkeypatch)
    assert torch.equal(cached, fresh)
    assert not torch.equal(cached, before)


PLUGIN = """
from support import Tiny
from torch import nn
from vidcl.models.backbones import BACKBONES

class Mine(Tiny):
    def forward(self, pixels):
        return super().forward(pixels) * ({factor} if len(pixels) > 2 else 1)

BACKBONES["mine"] = lambda: Mine(nn.Identity)
"""


def test_an_edited_plugin_never_gets_stale_features(video_store, empty_cache, tmp_path, monkeypatch):
    monkeypatch.setitem(BACKBONES, "mine", None)
    features = []
    for factor in (1, 2):
        (tmp_path / "mine.py").write_text(PLUGIN.format(factor=factor))
        runpy.run_path(str(tmp_path / "mine.py"))
        learner, scenario = start(video_store, ADAPTER | {"model.backbone": "mine"})
        features.append(learner.embedder.features(scenario.test))
    assert torch.equal(2 * features[0], features[1])


def test_a_changed_attribute_of_a_backbone_never_gets_stale_features(video_store, empty_cache, monkeypatch):
    class Scaled(Tiny):
        def forward(self, pixels):
            return self.factor * super().forward(pixels)

    monkeypatch.setitem(BACKBONES, "scaled", lambda: Scaled(nn.Identity))
    features = []
    for Scaled.factor in (1, 2):
        learner, scenario = start(video_store, ADAPTER | {"model.backbone": "scaled"})
        features.append(learner.embedder.features(scenario.test))
    assert torch.equal(2 * features[0], features[1])


@pytest.mark.parametrize("memory", [{"memory.quality": 50}, {"memory.frames": 1}], ids=str)
def test_exemplars_are_replayed_from_what_the_memory_holds(video_store, empty_cache, monkeypatch, memory):
    learner, scenario = start(video_store, ADAPTER | memory)
    exemplars = learn(learner, scenario, 1).memory.clips
    sources = scenario.train[[scenario.train.names.index(name) for name in exemplars.names]]
    fresh, cached = fresh_and_cached(video_store, ADAPTER, exemplars, monkeypatch)
    assert torch.allclose(cached, fresh, atol=1e-6)
    assert not torch.allclose(cached, start(video_store, ADAPTER)[0].embedder.features(sources), atol=1e-4)


def test_a_file_that_is_written_anew_gets_new_features(video_store, empty_cache, tmp_path):
    learner, features = start(video_store, ADAPTER)[0], []
    for grey in (0, 200):
        write_clips(tmp_path / "clips.h5", [encode(np.full((2, 16, 16, 3), grey, np.uint8), "raw")], {})
        features.append(learner.embedder.features(Clips.of(ClipFile(tmp_path / "clips.h5"))))
    assert not torch.equal(*features)


def test_runs_share_their_encoders_file_and_predicting_leaves_no_trace(vidcl, video_store, shapes, empty_cache):
    vidcl("train", *arguments(video_store, ADAPTER | {"output": "runs/first"}))
    folder, results = run(tiny_config(video_store, ADAPTER | {"output": "runs/second", "regularizers": "im"}))
    first, second = folder.parent.glob("*/model/encoder-*")
    assert first.samefile(second)
    assert results["pretraining_data"] == "none"
    shutil.rmtree("runs/first")
    vidcl("cache", "--clear")
    assert len(Learner.load(folder / "model").predict(shapes / "videos" / "RedDisc")) == 8
    assert DiskCache.from_environment().usage() == (0, 0)


def test_a_neighbouring_run_that_cannot_be_read_is_passed_over(video_store, tmp_path, monkeypatch):
    run(tiny_config(video_store, ADAPTER | {"output": str(tmp_path / "theirs")}))
    real = model_folder.file_hash

    def file_hash(path):
        if "theirs" in path.parts:
            raise PermissionError(13, "Permission denied")
        return real(path)

    monkeypatch.setattr(model_folder, "file_hash", file_hash)
    folder, _ = run(tiny_config(video_store, ADAPTER | {"output": str(tmp_path / "mine")}))
    assert len(Learner.load(folder / "model").classes) == 6
