import gc
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import learn, start

from vidcl import InputError
from vidcl.config.schema import MemoryConfig
from vidcl.data import codecs
from vidcl.data.clip_file import HEADER_BYTES
from vidcl.engine.learning import check_task
from vidcl.engine.saving import read_state, saved_config, write_state
from vidcl.memory.budget import Budget
from vidcl.memory.frames import FRAME_POLICIES


def quotas(size, groups, balance):
    rankings = [[group] * count for group, count in enumerate(groups)]
    chosen = [group for group, _ in Budget(MemoryConfig(size=size, balance=balance)).fill(rankings, lambda n: None)]
    return np.bincount(chosen, minlength=len(groups)).tolist()


def test_published_quotas():
    assert [quotas(2020, [200] * seen, "class")[0] for seen in (11, 21, 31, 101)] == [183, 96, 65, 20]
    assert quotas(200, [500] * 3, "task") == [67, 67, 66]
    assert quotas(40, [3, 50], "class") == [3, 20]


@given(st.lists(st.integers(0, 30), min_size=1, max_size=8), st.integers(8, 150))
def test_each_class_gets_the_floor_of_its_share(groups, size):
    assert quotas(size, groups, "class") == [min(count, size // len(groups)) for count in groups]


@settings(max_examples=8)
@given(st.integers(32_000, 70_000), st.sampled_from(["h264", "jpeg", "webp"]), st.sampled_from([1, 3]))
def test_the_file_keeps_to_a_budget_in_bytes(video_store, size, codec, frames):
    changes = {"memory.size": size, "memory.unit": "bytes", "memory.codec": codec, "memory.frames": frames}
    learner, scenario = start(video_store, changes)
    for task in (1, 2, 3):
        memory = learn(learner, scenario, task).memory
        assert memory.file.path.stat().st_size <= size
        assert set(memory.clips.labels) == set(range(2 * task))


@pytest.mark.parametrize("method", ["icarl", "er"])
@pytest.mark.parametrize(("frames", "clips"), [(1, 36), (3, 24), ("all", 6)])
def test_a_budget_in_frames(video_store, method, frames, clips):
    changes = {"method": method, "memory.size": 72, "memory.unit": "frames", "memory.frames": frames}
    memory = learn(*start(video_store, changes | {"train.drop_last": False})).memory
    assert len(memory.clips) == clips
    assert memory.clips.column("frames").sum() <= 72


@pytest.mark.parametrize("policy", FRAME_POLICIES)
def test_exemplars_are_frames_of_training_clips(video_store, policy):
    changes = {"memory.frames": 3, "memory.frame_policy": policy, "memory.codec": "jpeg"}
    learner, scenario = start(video_store, changes)
    file = learn(learner, scenario).memory.file
    assert len(file) == 12
    for row, name in enumerate(file.names):
        number = scenario.train.names.index(name)
        source, source_row = scenario.train.locate(number)
        places = [source.blobs(source_row).index(blob) for blob in file.blobs(row)]
        assert len(places) == 3
        assert places == sorted(places)
        assert file.index["label"][row] == scenario.train.labels[number]


def test_old_classes_keep_their_best_exemplars_byte_for_byte(video_store):
    learner, scenario = start(video_store)
    before = learn(learner, scenario, 1).memory.file
    best = [before.coded(row) for row in np.flatnonzero(before.index["label"] == 0)][:2]
    after = learn(learner, scenario).memory.file
    assert [after.coded(row) for row in np.flatnonzero(after.index["label"] == 0)] == best


def test_old_videos_can_be_deleted(video_store, tmp_path):
    learner, early = start(shutil.copytree(video_store, tmp_path / "early"))
    learn(learner, early, 1)
    early.train.sources[0].close()
    shutil.rmtree(tmp_path / "early")
    assert set(learn(learner, start(video_store)[1]).memory.clips.labels) == set(range(6))


@pytest.mark.parametrize("unit", ["clips", "frames", "bytes"])
def test_the_least_budget_that_is_named_works(video_store, unit):
    learner, scenario = start(video_store, {"memory.size": 5, "memory.unit": unit})
    with pytest.raises(InputError, match="The least is") as refusal:
        check_task(learner, scenario.train)
    least = int(str(refusal.value).split()[-1].rstrip("."))
    memory = learn(*start(video_store, {"memory.size": least, "memory.unit": unit})).memory
    assert sorted(memory.clips.labels) == list(range(6))
    used = memory.usage()[unit]
    # In bytes the figure is a bound, since it reckons with the largest headers and the costliest clips.
    assert used <= least < used + HEADER_BYTES if unit == "bytes" else used == least == {"clips": 6, "frames": 48}[unit]


@pytest.mark.parametrize("method", ["er", "der"])
def test_a_reservoir_shrinks_to_a_smaller_budget(video_store, tmp_path, method):
    learner, scenario = start(video_store, {"method": method})
    record = write_state(learn(learner, scenario, 2), tmp_path)
    before = dict(zip(learner.memory.clips.names, learner.memory.logits if method == "der" else range(12), strict=True))
    smaller = read_state(saved_config(tmp_path, record, {"memory.size": 5}), tmp_path, record)
    memory = learn(smaller, scenario).memory
    assert len(memory.clips) == 5
    if method == "der":
        kept = [(name, row) for name, row in zip(memory.clips.names, memory.logits, strict=True) if name in before]
        assert kept
        assert all(row[:2].equal(before[name][:2]) for name, row in kept)


def test_a_missing_x264_is_named_before_any_training(video_store, image_store, monkeypatch):
    monkeypatch.setattr(codecs, "has_x264", lambda: False)
    learner, scenario = start(video_store)
    with pytest.raises(InputError, match="memory.codec=jpeg"):
        check_task(learner, scenario.train)
    for store, changes in ((video_store, {"memory.codec": "jpeg"}), (image_store, {})):
        learner, scenario = start(store, changes)
        check_task(learner, scenario.train)
        assert len(learn(learner, scenario, 1).memory.clips) == 12


def test_superseded_memory_files_are_deleted(video_store):
    learner = learn(*start(video_store))
    gc.collect()
    assert list(learner.fixtures.scratch.folder.iterdir()) == [learner.memory.file.path]
