import json
import shutil
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import cut
from support import arguments

from vidcl.benchmark.tasks import build_scenario
from vidcl.config.schema import DataConfig
from vidcl.data import generated, splitting
from vidcl.data.manifest import SPLITS, Row
from vidcl.data.preparation import prepare
from vidcl.data.sources import own
from vidcl.data.store import Store

PREPARE = "prepare", "folder", "clips", "--out", "store", "--workers", 1


def film(folder, recordings, parts=range(3)):
    for recording in recordings:
        for part in parts:
            generated.write_video(folder / f"rec{recording}_clip{part}.mp4", cut(recording, part))


def recording(name):
    return name.rpartition("/")[2].partition("_")[0]


def sides(folder):
    with closing(Store(folder)) as store:
        return {name: SPLITS[split] for name, split in zip(store.names, store.index["split"], strict=True)}


def on_both_sides(split):
    seen = defaultdict(set)
    for name, side in split.items():
        seen[recording(name)].add(side)
    return {name for name, found in seen.items() if len(found) > 1}


def scenario(folder, **settings):
    return build_scenario(Store(folder), DataConfig(tasks=1, **settings))


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    """Two classes of five recordings, each cut into three files."""
    folder = tmp_path_factory.mktemp("filmed")
    film(folder / "a", range(5))
    film(folder / "b", range(5, 10))
    return folder


@pytest.fixture
def clips(filmed, tmp_path):
    return shutil.copytree(filmed, tmp_path / "clips")


def into_subfolders(clips):
    for path in list(clips.glob("*/*.mp4")):
        (path.parent / "videos").mkdir(exist_ok=True)
        path.rename(path.parent / "videos" / path.name)


def prepare_without_looking_at_content(clips, out):
    """As earlier releases did: each file is a group, and the split is drawn before decoding."""
    manifest = own.read_folder(clips)
    held = splitting.hold_out([row.label for row in manifest.rows], [row.group for row in manifest.rows], 0.2, 0)
    rows = [replace(row, split="test" if test else "train") for row, test in zip(manifest.rows, held, strict=True)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("vidcl.data.preparation.OWN_SOURCES", (), raising=False)
        prepare(replace(manifest, rows=rows, split_name="20% test by group, seed 0"), out, workers=1).close()


@pytest.mark.parametrize("layout", ["files", "one subfolder a class", "csv"])
def test_a_drawn_split_and_its_val_clips_are_whole_recordings(vidcl, clips, tmp_path, layout):
    if layout == "one subfolder a class":
        into_subfolders(clips)
    if layout == "csv":
        lines = [f"{path.as_posix()},{path.parent.name}" for path in sorted(clips.glob("*/*"))]
        (tmp_path / "list.csv").write_text("\n".join(["path,label", *lines]))
    vidcl(*(("prepare", "csv", "list.csv", *PREPARE[3:]) if layout == "csv" else PREPARE))
    split = sides(tmp_path / "store")
    assert Counter(split.values()) == {"train": 24, "test": 6}
    assert not on_both_sides(split)
    tuning = scenario(tmp_path / "store", evaluate_on="val")
    assert len(tuning.test) == 6
    assert set(map(recording, tuning.test.names)).isdisjoint(map(recording, tuning.train.names))


def test_copies_of_a_file_stay_on_one_side_of_a_drawn_split(vidcl, tmp_path):
    film(tmp_path / "clips" / "a", range(20), [0])
    for path in list((tmp_path / "clips" / "a").iterdir()):
        shutil.copy(path, path.with_stem(f"{path.stem} copy"))
    vidcl(*PREPARE, "--test-fraction", 0.25)
    assert Counter(sides(tmp_path / "store").values()) == {"train": 30, "test": 10}
    assert not on_both_sides(sides(tmp_path / "store"))


@pytest.mark.parametrize("segments", [False, True])
def test_a_class_of_one_recording_gives_test_clips_and_reports_their_overlap(vidcl, tmp_path, segments):
    if segments:
        generated.write_video(tmp_path / "long.mp4", [frame for part in range(8) for frame in cut(0, part)], rate=6)
        lines = [f"long.mp4,a,{second},{second + 1}" for second in range(8)]
        (tmp_path / "list.csv").write_text("\n".join(["path,label,start,end", *lines]))
    else:
        film(tmp_path / "clips" / "a" / "videos", [0], range(8))
    printed = vidcl(*(("prepare", "csv", "list.csv", *PREPARE[3:]) if segments else PREPARE))
    data = scenario(tmp_path / "store").description
    assert 1 <= data["test_clips"] <= 2
    assert data["shared_with_train"] == {"source_videos": 1, "test_clips": data["test_clips"]}
    assert f"{data['test_clips']} held-out clips that share a recording" in printed


def test_a_run_counts_the_recordings_that_a_given_split_shares(vidcl, tmp_path):
    for label, first in ("a", 0), ("b", 5):
        film(tmp_path / "clips" / "train" / label, range(first, first + 3), [0, 1])
        film(tmp_path / "clips" / "test" / label, [first, first + 3], [2, 3])
    vidcl(*PREPARE)
    vidcl("train", *arguments(tmp_path / "store", {"data.tasks": 1, "output": "run"}))
    data = json.loads((tmp_path / "run" / "results.json").read_text())["data"]
    assert (data["test_clips"], data["shared_with_train"]) == (8, {"source_videos": 2, "test_clips": 4})


@pytest.mark.parametrize("subfolders", [False, True])
def test_new_files_join_a_drawn_split(vidcl, clips, tmp_path, subfolders):
    if subfolders:
        into_subfolders(clips)
    vidcl(*PREPARE)
    before = sides(tmp_path / "store")
    film(clips / "a", range(5), [3])
    film(clips / "b", range(10, 15))
    film(clips / "c", range(15, 20))
    vidcl(*PREPARE)
    after = sides(tmp_path / "store")
    assert before.items() <= after.items()
    assert not on_both_sides(after)
    assert Counter(name[0] for name, side in after.items() if side == "test") == {"a": 4, "b": 6, "c": 3}
    assert scenario(tmp_path / "store").description["shared_with_train"]["test_clips"] == 0


def test_a_drawn_split_is_never_redrawn_or_shrunk(vidcl, clips, tmp_path):
    vidcl(*PREPARE)
    before = (tmp_path / "store" / "clips.h5").read_bytes()
    vidcl(*PREPARE)
    assert "another split" in vidcl(*PREPARE, "--seed", 1, fails=True)
    (clips / "a" / "rec0_clip0.mp4").unlink()
    assert "would drop" in vidcl(*PREPARE, fails=True)
    assert (tmp_path / "store" / "clips.h5").read_bytes() == before


def test_an_earlier_store_reports_its_leak_and_can_be_extended(vidcl, clips, tmp_path):
    prepare_without_looking_at_content(clips, tmp_path / "store")
    before, content = sides(tmp_path / "store"), (tmp_path / "store" / "clips.h5").read_bytes()
    leaks = on_both_sides(before)
    assert scenario(tmp_path / "store").description["shared_with_train"]["source_videos"] == len(leaks) > 0
    vidcl(*PREPARE)
    assert (tmp_path / "store" / "clips.h5").read_bytes() == content
    film(clips / "a", range(5), [3])
    vidcl(*PREPARE)
    after = sides(tmp_path / "store")
    assert before.items() <= after.items()
    assert on_both_sides(after) == leaks
    assert {after[name] for name in after.keys() - before.keys() if recording(name) in leaks} == {"train"}


def test_a_recording_that_is_most_of_its_class_is_held_out_only_as_a_last_resort():
    for seed in range(10):
        assert not splitting.hold_out_recordings([0] * 10, list("aaaaaaaabc"), 0.2, seed)[:8].any()
        assert splitting.hold_out_recordings([0, 0, 0, 1, 1, 1], list("aababb"), 0.2, seed).sum() == 3


@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from("pqrstuvw")), min_size=1), st.integers(0, 9))
def test_a_growing_split_moves_no_clip_and_cuts_no_group(clips, seed):
    rows, stored = [Row(str(number), label, "", group) for number, (label, group) in enumerate(clips)], {}
    for count in range(1, len(rows) + 1):
        split = splitting.Draw(0.3, seed).split(rows[:count], stored)
        assert all(stored.get(row.name, row.split) == row.split for row in split)
        assert len({(row.group, row.split) for row in split}) == len({row.group for row in split})
        stored = {row.name: row.split for row in split}


def test_files_added_one_at_a_time_keep_the_fraction():
    rows, stored = [Row(str(number), "a", "", str(number)) for number in range(50)], {}
    for count in range(1, 51):
        stored = {row.name: row.split for row in splitting.Draw().split(rows[:count], stored)}
    assert np.mean([side == "test" for side in stored.values()]) == 0.2
