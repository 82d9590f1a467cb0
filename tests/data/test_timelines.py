"""Which frame is on screen when, in files whose clocks are not the plain kind."""

import av
import numpy as np
import pytest
import videos
from hypothesis import given
from hypothesis import strategies as st

from vidcl import InputError, read_clip
from vidcl.data.decoding import container, jobs, timeline, video
from vidcl.data.decoding.kinds import is_video
from vidcl.data.manifest import Span
from vidcl.data.sampling import spread_frames
from vidcl.data.source import ClipList

HEVC = {"codec": "libx265", "options": {"x265-params": "log-level=0"}}


def read(path, count=8, **span):
    return videos.numbers(read_clip(path, count, **span).permute(0, 2, 3, 1))


def stored(path, spans, frames):
    outcomes = jobs.run_job(jobs.Job(path, spans), jobs.Settings(frames=frames))
    assert [outcome.cause for outcome in outcomes] == [""] * len(spans)
    return [videos.numbers(ClipList([each.clip]).decode(0, np.arange(each.clip.frames))) for each in outcomes]


def assert_shows(path, seconds, frames):
    """`frames` maps moments to the frame that is then on screen. Windows to the very end must all have a frame."""
    for moment, number in frames.items():
        assert read(path, 1, start=moment, end=moment + 0.001) == [number]
    assert jobs.file_duration(path) == pytest.approx(seconds, abs=1e-3)
    assert all(stored(path, [Span(start, start + 0.1) for start in np.arange(0, seconds - 0.05, 0.1)], 1))
    with pytest.raises(InputError, match="ends before"):
        read(path, start=seconds + 0.01)


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "libx264"), ("a.mpg", "mpeg2video")])
@pytest.mark.parametrize("starts", [(0, 0), (9000, 100), (0, 25 * 3600 * 13)])
def test_joined_recordings_play_one_after_the_other(tmp_path, name, codec, starts):
    parts = [
        videos.write(tmp_path / name, codec=codec, stamps=range(start, start + 50), first=first).read_bytes()
        for start, first in zip(starts, (0, 50), strict=True)
    ]
    (tmp_path / name).write_bytes(b"".join(parts))
    assert_shows(tmp_path / name, 4, {1: 25, 3: 75})


def test_very_short_recordings_can_be_joined(tmp_path):
    path = tmp_path / "a.ts"
    path.write_bytes(b"".join([videos.write(path, 5, first=first).read_bytes() for first in range(0, 50, 5)]))
    assert_shows(path, 2, {0.3: 7, 1.5: 37})


def test_frames_stored_far_out_of_order_are_no_restart(tmp_path):
    options = {"g": "250", "x264-params": "bframes=16:b-adapt=0:scenecut=0:b-pyramid=0"}
    assert_shows(videos.write(tmp_path / "a.ts", options=options), 2, {1: 25})


def test_a_short_loss_of_signal_keeps_its_time(tmp_path):
    assert_shows(videos.write(tmp_path / "a.ts", stamps=[*range(25), *range(75, 100)]), 4, {2: 24, 3: 25})


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4", "a.ts", "a.flv", "a.nut"])
def test_time_counts_from_the_first_frame(tmp_path, name):
    path = videos.write(tmp_path / name, stamps=range(1_250_000, 1_250_050))
    assert read(path, 50) == list(range(50))
    assert_shows(path, 2, {1: 25})


@pytest.mark.parametrize(
    ("written", "extension", "encoding"),
    [
        ("h264", "h264", {}),
        ("h264", "264", {}),
        ("hevc", "h265", HEVC),
        ("hevc", "265", HEVC),
        ("m2v", "m2v", {"codec": "mpeg2video"}),
    ],
)
def test_a_bare_stream_has_its_own_rate(tmp_path, written, extension, encoding):
    path = videos.write(tmp_path / f"a.{written}", rate=10, **encoding).rename(tmp_path / f"b.{extension}")
    assert_shows(path, 5, {1: 10})
    assert is_video(path)


@pytest.mark.parametrize(("name", "frames_ahead"), [("a.mp4", "0"), ("a.mp4", "2"), ("a.mkv", "2")])
def test_a_held_last_frame_takes_its_time(tmp_path, name, frames_ahead):
    path = videos.write(tmp_path / name, hold=151, options={"bf": frames_ahead})
    assert read(path) == [12, 37, 49, 49, 49, 49, 49, 49]
    assert_shows(path, 8, {1: 25, 3: 49})


def test_segments_are_equal_in_time(tmp_path):
    path = videos.write(tmp_path / "slow.mov", 230, rate=200, stamps=[*range(0, 600, 20), *range(600, 800)])
    assert read(path) == stored(path, [Span()], 8)[0] == [2, 7, 12, 17, 22, 27, 80, 180]
    assert stored(path, [Span()], None) == [list(range(230))]


@pytest.mark.parametrize(
    "encoding",
    [
        {"options": {"bf": "0", "sc_threshold": "0"}},
        {"codec": "libx265", "options": {"x265-params": "log-level=0:bframes=0:scenecut=0"}},
        {"codec": "mpeg2video", "options": {"sc_threshold": "1000000000"}},
        {"codec": "mpeg4", "options": {"sc_threshold": "1000000000"}},
    ],
)
def test_a_recording_that_starts_between_key_frames_starts_at_the_next(tmp_path, encoding):
    path = videos.write(tmp_path / "a.ts", 62, **encoding)
    with av.open(str(path)) as file:
        places = [packet.pos for packet in file.demux() if packet.size]
    path.write_bytes(path.read_bytes()[places[3] :])
    assert read(path, 50) == list(range(12, 62))
    assert_shows(path, 2, {1: 37})


def test_last_packets_that_yield_no_frame_leave_the_last_frame_on_screen(tmp_path, monkeypatch):
    promised = container.list_packets(videos.write(tmp_path / "longer.avi", 57, "mpeg4"), lambda: None)
    monkeypatch.setattr(video, "list_packets", lambda *_: promised)
    assert read(videos.write(tmp_path / "a.avi", codec="mpeg4"), 1, start=2.2) == [49]


def chosen(times, span, limit):
    return timeline.choose(timeline.Timeline.of(times), timeline.Request([span], limit, None))[0]


@given(st.integers(1, 400), st.sampled_from([1, 12, 29.97, 240]), st.integers(1, 40), st.floats(0, 1), st.floats(0, 1))
def test_at_a_constant_rate_frames_are_counted(count, rate, limit, start, length):
    times = (np.arange(count) / rate).round(3)  # as Matroska rounds them
    span = Span(round(start * times[-1], 2), round((start + length) * times[-1] + 1, 2))
    inside = np.flatnonzero((times >= span.start) & (times < span.end))
    assert chosen(times, Span(), limit).tolist() == spread_frames(count, limit).tolist()
    if len(inside):
        assert chosen(times, span, limit).tolist() == inside[spread_frames(len(inside), limit)].tolist()


def test_a_few_dropped_frames_leave_the_rate_constant():
    times = np.delete(np.arange(200), [20, 21, 40, 45, 60]) / 25
    assert chosen(times, Span(), 32).tolist() == spread_frames(195, 32).tolist()


@given(st.lists(st.sampled_from([0.01, 0.04, 0.5, 3]), min_size=1, max_size=60), st.integers(1, 16))
def test_at_any_rate_chosen_frames_are_on_screen_near_the_middles_of_equal_segments(gaps, limit):
    times = np.cumsum([0, *gaps])
    edges, numbers = np.append(times, timeline.duration(times)), chosen(times, Span(), limit)
    middles = edges[-1] * (np.arange(len(numbers)) + 0.5) / len(numbers)
    slack = max(2 * np.median(gaps), 0.03 * edges[-1]) + 1e-5
    assert ((edges[numbers] - slack <= middles) & (middles <= edges[numbers + 1] + slack)).all()
