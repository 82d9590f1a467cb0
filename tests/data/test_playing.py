"""Reading a long video in one pass."""

import numpy as np
import pytest
import videos
from hypothesis import given
from hypothesis import strategies as st

from vidcl.data.decoding import playing, pool
from vidcl.data.decoding.container import list_packets
from vidcl.data.decoding.jobs import Job, Settings, run_job
from vidcl.data.decoding.timeline import Clock, without_jumps
from vidcl.data.manifest import Span


def packets_of(path):
    return list_packets(path, lambda: None)


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("a.mp4", {}),
        ("a.ts", {}),
        ("a.h264", {"rate": 10}),
        ("a.avi", {"codec": "mpeg4"}),
        ("held.mp4", {"hold": 40}),
        ("variable.ts", {"stamps": [*range(25), *range(25, 150, 5)]}),
        ("joined.ts", {}),
    ],
)
def test_spans_read_in_one_pass_have_the_frames_that_a_job_gives(tmp_path, name, encoding):
    path = videos.write(tmp_path / name, **encoding)
    if name == "joined.ts":
        path.write_bytes(path.read_bytes() + videos.write(path, first=50).read_bytes())
    packets, settings = packets_of(path), Settings(frames=4, lossless=True)
    spans = [Span(start, start + 0.3) for start in np.arange(0, packets.timeline.duration - 0.01, 0.3)]
    played = playing.play_job(Job(path, spans), settings)
    assert [each.clip.blobs for each in played] == [each.clip.blobs for each in run_job(Job(path, spans), settings)]


def test_samples_show_what_is_on_screen(tmp_path):
    path = videos.write(tmp_path / "a.mkv", 4, stamps=[0, 5, 6, 25], hold=15)
    samples = list(playing.sample_file(path, packets_of(path), 5, None))
    assert videos.numbers([sample.pixels for sample in samples]) == [0, 1, 2, 2, 2, 3, 3, 3]


def test_a_frame_that_skipping_misses_is_found_by_decoding_everything(tmp_path, monkeypatch):
    path, real = videos.write(tmp_path / "a.mp4"), playing.read_needed
    monkeypatch.setattr(playing, "read_needed", lambda *given: (pair for pair in real(*given) if pair[0] != 20))
    samples = playing.sample_file(path, packets_of(path), 5, None)
    assert videos.numbers([sample.pixels for sample in samples]) == list(range(0, 50, 5))


def test_only_a_few_frames_are_decoded_ahead(tmp_path, monkeypatch):
    path, real, converted = videos.write(tmp_path / "a.ts", 100), playing.Display.__call__, []
    monkeypatch.setattr(playing.Display, "__call__", lambda *given: converted.append(1) or real(*given))
    for sample in playing.sample_file(path, packets_of(path), 25, None):
        assert len(converted) <= sample.tick + 1 + playing.FRAMES_AHEAD
    assert len(converted) == 100


@given(st.lists(st.tuples(st.sampled_from([0, 100, 9000]), st.integers(20, 60)), min_size=1, max_size=4))
def test_the_clock_joins_recordings_as_the_list_of_packets_does(parts):
    stamps = np.concatenate([start + np.arange(count) / 25 for start, count in parts])
    keys = np.concatenate([np.arange(count) == 0 for _, count in parts])
    clock = Clock(1 / 25, may_jump=True)
    assert list(map(clock, stamps, keys)) == pytest.approx(without_jumps(stamps, keys), abs=1e-6)


def test_raw_frames_held_ahead_are_bounded_by_their_size(tmp_path):
    taken = []
    jobs = (taken.append(number) or Job(tmp_path / "missing.mp4") for number in range(20))
    ahead = [len(taken) - done for done, _ in enumerate(pool.run_jobs(jobs, Settings(32, 1024, lossless=True), 1))]
    assert max(ahead) == 2
