import hashlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenes import cut

from vidcl.data import generated
from vidcl.data.clips import Clips
from vidcl.data.codecs import encode
from vidcl.data.recordings import find_recordings, is_stated, lone_groups, signatures
from vidcl.data.signatures import UNIT, WIDTH, ZERO
from vidcl.data.source import ClipList
from vidcl.data.sources.own import read_folder
from vidcl.seeding import stream


def stored(videos, codec="jpeg"):
    return Clips.of(ClipList([encode(np.stack(frames), codec) for frames in videos]))


def found(codes, labels=None, groups=None, stated=False, **options):
    labels = np.zeros(len(codes), int) if labels is None else np.array(labels)
    groups = np.arange(len(codes)) if groups is None else np.array(groups)
    return find_recordings(codes, labels, groups, np.broadcast_to(stated, len(codes)), **options).tolist()


def coded(vectors):
    return np.rint(ZERO + UNIT * vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.uint8)


def clustered(scenes, rng, noise=0.35):
    """Signatures that lie close together where `scenes` agree."""
    centres = rng.normal(size=(max(scenes) + 1, WIDTH))
    return coded(centres[scenes] + noise * rng.normal(size=(len(scenes), WIDTH)))


@pytest.fixture(scope="module")
def codes():
    """Three clips from each of four recordings."""
    return signatures(stored([cut(recording, part) for recording in range(4) for part in range(3)]))


def test_clips_of_one_recording_are_joined_under_their_least_id(codes):
    assert found(codes, groups=100 - np.arange(12)) == np.repeat([98, 95, 92, 89], 3).tolist()


def test_a_signature_never_changes_as_models_store_it():
    frames = (np.arange(4 * 32 * 32 * 3).reshape(4, 32, 32, 3) ** 2 // 7 % 256).astype(np.uint8)
    assert hashlib.sha256(signatures(stored([frames], "raw"))).hexdigest()[:16] == "18c8113603d87b8d"


def test_a_clip_matches_itself_in_another_codec_and_with_fewer_frames():
    videos = [cut(recording, 0) for recording in range(5)]
    clips = stored(videos) + stored(videos, "h264").reduced([np.array([1, 4])] * 5)
    assert found(signatures(clips)) == [0, 1, 2, 3, 4] * 2


def test_stated_groups_are_trusted(codes):
    groups = [0, 1, 2, 3, 3, 3, 3, 3, 3, 9, 10, 11]
    assert found(codes, groups=groups, stated=np.arange(12) < 9) == [*groups[:9], 9, 9, 9]


def test_a_group_that_is_exactly_a_class_is_regrouped(codes):
    labels = [0] * 6 + [1] * 6
    ids = np.reshape(found(codes, labels, groups=labels, stated=True), (4, 3))
    assert (ids == ids[:, :1]).all()
    assert len(set(ids[:, 0])) == 4
    assert found(codes, labels, groups=[7] * 12, stated=True) == [7] * 12


def test_a_clip_without_a_signature_matches_nothing(codes):
    assert found(codes * (np.arange(12) > 2)[:, None].astype(np.uint8))[:6] == [0, 1, 2, 3, 3, 3]
    assert signatures(stored([np.zeros((2, 8, 8, 3), np.uint8)])).all()
    assert found(signatures(Clips.empty())) == []


def test_only_a_hash_is_an_unstated_group(tmp_path):
    for name in ("1.mp4", "day/2.mp4", "v_A_g01_c01.mp4"):
        (tmp_path / "a" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "a" / name).write_text(name)
    assert [row.path.name for row in read_folder(tmp_path).rows if not is_stated(row.group)] == ["1.mp4"]


@pytest.mark.parametrize("kind", ["shapes", "motion"])
@pytest.mark.parametrize("frames", [slice(3, None, 6), slice(1)])
def test_each_generated_clip_is_its_own_recording(kind, frames):
    label = generated.CLASSES[kind][0]
    videos = [generated.draw_clip(label, stream(label, number))[frames] for number in range(60)]
    assert found(signatures(stored(videos))) == list(range(60))


def test_a_class_that_is_all_one_scene_is_divided(rng):
    codes = clustered([0] * 20, rng)
    assert set(found(codes, divide=False)) == {0}
    assert np.bincount(found(codes)).max() <= 5
    # Segments of one file stay together, and must not tie the parts up again.
    assert found(codes, groups=np.arange(20) // 5) == (np.arange(20) // 5).tolist()


def test_a_place_that_all_classes_share_is_divided_into_its_sessions(rng):
    sessions, labels = np.divmod(np.arange(24), 3)
    places = rng.normal(size=(2, WIDTH))[sessions // 4]
    codes = coded(places + 0.3 * rng.normal(size=(8, WIDTH))[sessions] + 0.1 * rng.normal(size=(24, WIDTH)))
    ids = np.reshape(found(codes, labels), (8, 3))
    assert (ids == ids[:, :1]).all()
    assert np.bincount(ids[:, 0]).max() <= 2


def test_look_alikes_do_not_chain_recordings_together(rng):
    traits = rng.normal(size=(32, WIDTH))
    recordings = (traits[:-2] + traits[1:-1] + traits[2:]).repeat(2, 0)  # neighbours share two traits of three
    codes = coded(recordings + 0.2 * rng.normal(size=recordings.shape))
    assert np.bincount(found(codes, divide=False)).max() <= 12


def test_a_large_class_is_searched_in_blocks_with_the_same_result_in_any_order(rng):
    scenes = np.arange(3000) // 4
    codes, order = clustered(scenes, rng), rng.permutation(3000)
    ids = np.array(found(codes))
    assert (ids // 4 == scenes).all()
    assert (ids == 4 * scenes).mean() > 0.99
    assert found(codes[order], groups=order) == ids[order].tolist()


CLIP = st.tuples(st.integers(0, 4), st.integers(0, 2), st.integers(-8, 8))


@given(st.lists(CLIP, min_size=1, max_size=30), st.integers(0, 99))
def test_the_result_ignores_the_order_of_rows_and_the_numbering_of_classes(clips, seed):
    scenes, labels, groups = np.array(clips).T
    rng = np.random.default_rng(seed)
    codes, order, stated = clustered(scenes, rng), rng.permutation(len(clips)), groups % 3 == 0
    ids = np.array(found(codes, labels, groups, stated))
    assert found(codes[order], 50 - 7 * labels[order], groups[order], stated[order]) == ids[order].tolist()
    assert all(len(set(ids[groups == group])) == 1 for group in groups[~stated & ~lone_groups(labels, groups)])
