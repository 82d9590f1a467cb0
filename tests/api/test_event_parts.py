"""The steps of detection that need no model."""

from collections import Counter

import numpy as np
import pytest
import scenes
import videos
from hypothesis import given
from hypothesis import strategies as st

from vidcl import InputError
from vidcl.api.events import scoring
from vidcl.api.events.background import with_background
from vidcl.api.events.judging import Verdict
from vidcl.api.events.scoring import Segment
from vidcl.api.events.smoothing import Smoother
from vidcl.api.events.windows import Kind, windows
from vidcl.data.decoding.playing import Sample
from vidcl.data.manifest import Manifest, Row, Span

ROOM = scenes.cut(0, 0)[0]


def panning(recording, count):
    return [np.roll(scenes.cut(recording, 0)[0], 2 * tick, 1) for tick in range(count)]


def judged(frames, late=False):
    samples = (Sample(tick, pixels, late) for tick, pixels in enumerate(frames))
    return [(window.start, window.end, window.kind) for window in windows(samples, 32, 8) if window.samples]


def test_windows_overlap_within_a_shot_and_never_cross_a_cut():
    found = judged([*panning(1, 54), *panning(2, 20), *panning(3, 5), *[np.zeros_like(ROOM)] * 100])
    assert [span[:2] for span in found] == [(0, 32), (8, 40), (16, 48), (22, 54), (54, 74)]


def test_a_source_that_has_run_on_gets_windows_that_do_not_overlap():
    assert [span[:2] for span in judged(panning(1, 96), late=True)] == [(0, 32), (32, 64), (64, 96)]


@pytest.mark.parametrize("light", [1, 0.08])
def test_a_small_movement_in_an_idle_room_gets_a_window_of_its_own(rng, light):
    frames = np.repeat(ROOM[None], 200, 0).repeat(2, 1).repeat(2, 2).astype(np.float32)
    for tick in range(200):
        frames[tick, 2:8, 100:112] = 255 * (tick // 8 % 2)  # a camera's clock
    for tick in range(80, 100):
        frames[tick, 50:54, 2 * tick - 150 :][:, :4] = 255
    frames = (light * frames + rng.random(frames.shape, np.float32)).round().clip(0, 255).astype(np.uint8)
    assert judged(frames) == [(0, 32, Kind.STILL), (80, 101, Kind.MOVING), (101, 133, Kind.STILL)]


def test_a_still_picture_is_judged_again_now_and_then():
    assert len(judged([ROOM] * 1000)) == 3


@given(st.lists(st.tuples(st.sampled_from(["blank", "still", "moving", "lost"]), st.integers(1, 70)), max_size=5))
def test_windows_come_in_order_and_cover_every_sample_and_nothing_else(parts):
    samples, tick = [], 0
    for number, (kind, count) in enumerate(parts):
        frames = {"blank": [ROOM * 0] * count, "still": [ROOM] * count, "moving": panning(number, count), "lost": []}
        samples += [Sample(tick + offset, pixels) for offset, pixels in enumerate(frames[kind])]
        tick += count
    found = list(windows(samples, 32, 8))
    assert [window.start for window in found] == sorted(window.start for window in found)
    assert {tick for window in found for tick in range(window.start, window.end)} == {each.tick for each in samples}


def runs(rows, length, gap=1):
    smoother = Smoother(least=0.25, gap=gap)
    verdicts = [Verdict(start, start + length, np.array(scores, float)) for start, scores in enumerate(rows)]
    found = [run for verdict in verdicts for run in smoother.add(verdict)] + list(smoother.finish())
    return [(run.label, run.start, run.end) for run in found]


def test_one_stray_window_neither_makes_an_event_nor_breaks_one():
    nothing, first, second = [0, 0], [1, 0], [0, 1]
    assert runs([*[nothing] * 6, first, *[nothing] * 6], length=4) == []
    assert runs([*[first] * 6, second, *[first] * 6], length=4) == [(0, 0, 16)]
    assert runs([first, second, first, nothing, nothing, first, second], length=1) == [(0, 0, 3), (0, 5, 6), (1, 6, 7)]


def test_doubt_between_classes_loses_no_event():
    assert runs([[0.2, 0.15]] * 3, length=1) == [(0, 0, 3)]


def test_a_run_ends_at_a_break_and_can_be_cut_into_parts():
    smoother, sure = Smoother(least=0.25, gap=8), np.ones(1)
    parts = [run for n in range(25) for run in [*smoother.add(Verdict(n, n + 1, sure)), *smoother.cut_off(10)]]
    parts += smoother.add(Verdict(25, 25, 0 * sure, breaks=True))
    assert [(run.start, run.end) for run in parts] == [(0, 10), (10, 20), (20, 25)]


def test_each_segment_is_claimed_once_and_by_the_best_event():
    truth = [Segment("a", "x", 0, 10), Segment("a", "x", 20, 30), Segment("a", "y", 40, 50)]
    found = [
        Segment("a", "x", 0, 10, 0.7),  # a second claim
        Segment("a", "x", 0, 5, 0.9),  # an IoU of just 0.5
        Segment("b", "x", 20, 30, 0.8),  # another video
        Segment("a", "x", 21, 31, 0.6),
        Segment("a", "x", 40, 50, 0.5),  # another class
    ]
    claims = scoring.hits(found, truth, 0.5)
    assert claims.tolist() == [True, False, False, True, False]
    assert scoring.f1(claims, len(truth)) == 0.5
    assert scoring.mean_average_precision(found, truth, 0.5) == pytest.approx((1 + 2 / 4) / 2 / 2)


@pytest.fixture(scope="module")
def hour(tmp_path_factory):
    return videos.write(tmp_path_factory.mktemp("hour") / "a.mkv", 61, stamps=range(0, 3601, 60), rate=1)


def background_of(path, segments, known=()):
    rows = [Row(str(n), "x", split, "g", path, Span(start, end)) for n, (start, end, split) in enumerate(segments)]
    return with_background(Manifest.of_rows("csv", rows, Counter()), known).rows[len(rows) :]


@given(st.lists(st.tuples(st.integers(0, 3700), st.integers(1, 200)), min_size=1, max_size=6))
def test_background_keeps_clear_of_segments_and_is_bounded(hour, marked):
    added = background_of(hour, [(start, start + length, "") for start, length in marked])
    assert 0 < len(added) <= 3 * (len(marked) + 1) + 31
    for row in added:
        assert 0 <= row.span.start < row.span.end <= 3660
        assert all(row.span.end < start or row.span.start > start + length for start, length in marked)


def test_background_takes_the_split_about_it_and_the_models_spelling(hour):
    added = background_of(hour, [(100, 104, "train"), (3000, 3004, "test")], known=["Background"])
    assert {(row.label, row.split, row.span.start > 3004, row.span.end < 100) for row in added} == {
        ("Background", "train", False, True),
        ("Background", "test", True, False),
    }
    with pytest.raises(InputError, match="a start and an end"):
        background_of(hour, [(0, None, "")])
