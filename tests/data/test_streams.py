"""Video that arrives as it is read."""

import base64
import os
import traceback
from contextlib import closing
from itertools import islice, takewhile

import cameras
import numpy as np
import pytest
import videos

from vidcl import InputError
from vidcl.data.codecs import encode_frame
from vidcl.data.decoding.streams import receiver, watching
from vidcl.data.decoding.streams.address import stream_address
from vidcl.data.decoding.streams.pace import Pace
from vidcl.data.decoding.streams.watching import Watcher

needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
NO_REORDERING = {"options": {"bf": "0", "sc_threshold": "0"}}


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(watching, "FIRST_RETRY_SECONDS", 0.001)
    monkeypatch.setenv("no_proxy", "*")


def watch(source, live=None):
    return iter(Watcher(stream_address(source), 25, None, live))


def shown(samples):
    return videos.numbers([sample.pixels for sample in samples])


def connections(samples, count):
    with closing(samples):
        return [list(takewhile(bool, samples)) for _ in range(count)]


@needs_pipes
@pytest.mark.parametrize("name", ["a.ts", "a.mkv", "a.flv", "a.h264"])
def test_a_pipe_that_carries_a_file_loses_nothing_however_slowly_it_is_read(tmp_path, monkeypatch, name):
    monkeypatch.setattr(receiver, "MOST_WAITING_BYTES", 5000)
    monkeypatch.setattr(receiver, "MOST_DELAY_SECONDS", 0)
    with cameras.pipe(tmp_path / "pipe", videos.write(tmp_path / name, 100).read_bytes()) as pipe:
        samples = list(watch(pipe))
    assert shown(samples) == [sample.tick for sample in samples] == list(range(100))


@needs_pipes
@pytest.mark.parametrize("flags", ["", "faststart", "frag_keyframe+empty_moov"])
def test_a_large_mp4_file_can_be_piped_wherever_its_index_is(tmp_path, flags):
    path = videos.write(
        tmp_path / "a.mp4", 100, "mjpeg", pixels="yuvj420p", size=(240, 320), muxing={"movflags": flags or "0"}
    )
    assert path.stat().st_size > 2**16  # more than FFmpeg buffers
    with cameras.pipe(tmp_path / "pipe", path.read_bytes()) as pipe:
        assert shown(watch(pipe)) == list(range(100))


@needs_pipes
def test_a_clock_that_restarts_in_a_pipe_runs_on(tmp_path):
    parts = [videos.write(tmp_path / "a.ts", first=first).read_bytes() for first in (0, 50)]
    with cameras.pipe(tmp_path / "pipe", b"".join(parts)) as pipe:
        assert shown(watch(pipe)) == list(range(100))


@needs_pipes
def test_a_live_source_that_has_run_on_is_taken_up_at_its_newest_key_frame(tmp_path, monkeypatch, capsys):
    now, made = [0.0], []
    for module in (receiver, watching):
        monkeypatch.setattr(module, "monotonic", lambda: now[0])
    monkeypatch.setattr(watching, "Receiver", lambda *given: made.append(receiver.Receiver(*given)) or made[0])
    with cameras.pipe(tmp_path / "pipe", videos.write(tmp_path / "a.ts", 106, **NO_REORDERING).read_bytes()) as pipe:
        samples = watch(pipe, live=True)
        early = list(islice(samples, 10))
        with made[0]._changed:
            made[0]._changed.wait_for(lambda: made[0]._ended)
        now[0] = 60.0
        later = list(samples)
    assert shown(later) == [sample.tick for sample in later] == [10, *range(96, 106)]
    assert not any(sample.late for sample in early)
    assert all(sample.late for sample in later[1:])
    assert "frames are being dropped" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("video_at", "live"),
    [
        (lambda now: now, True),
        (lambda now: 10 + now, True),  # with what was buffered while the model loaded
        (lambda now: 0.4 * now, True),  # a bare stream of 10 frames a second, taken for 25
        (lambda now: 2 * now, None),  # a file that is converted on its way
        (lambda now: 50 * now, False),
        (lambda now: 100 + now, False),  # a download that has slowed down
    ],
)
def test_the_pace_tells_a_live_source_from_a_recording(video_at, live):
    pace = Pace(None, 0.0)
    for now in np.arange(0, 10, 0.04).tolist():
        pace.arrived(video_at(now), now)
    assert pace.live is live


def test_a_recording_that_is_read_in_real_time_is_not_live():
    pace = Pace(None, 0.0)
    for now in range(100):
        pace.arrived(now, now)
        pace.held_up()
    assert pace.live is None


def test_a_live_source_that_is_lost_early_is_still_known_as_live():
    pace = Pace(None, 0.0)
    for frame in range(50):
        pace.arrived(frame / 25, max(frame / 25, 1))
    assert pace.live is None
    pace.ended()
    assert pace.live


@pytest.mark.parametrize("states_length", [True, False])
def test_a_file_on_a_web_server_is_read_once_and_whole(tmp_path, monkeypatch, states_length):
    monkeypatch.setattr(receiver, "monotonic", lambda: 0.0)  # however busy the machine, it all comes at once
    data = videos.write(tmp_path / "a.ts").read_bytes()
    headers = {"Content_Length": len(data)} if states_length else {}
    with cameras.server(cameras.http(data, **headers)) as (host, requests):
        assert shown(watch(f"http://{host}/a.ts")) == list(range(50))
    assert len(requests) == 1


def test_a_download_that_breaks_off_is_an_error(tmp_path):
    data = videos.write(tmp_path / "a.ts", 150).read_bytes()
    with cameras.server(cameras.http(data, Content_Length=2 * len(data))) as (host, _), pytest.raises(InputError):
        list(watch(f"http://{host}/a.ts"))


def test_a_live_http_source_is_connected_to_again_until_it_answers(tmp_path, capsys):
    first, second = (cameras.http(videos.write(tmp_path / "a.ts", first=n).read_bytes()) for n in (0, 100))
    login, down = cameras.http(status="401 No", WWW_Authenticate='Basic realm="a"'), cameras.http(status="503 Busy")
    with cameras.server(login, first, down, down, second) as (host, requests):
        before, after = connections(watch(f"http://me:s3cret@{host}/live", live=True), 2)
    assert (shown(before), shown(after)) == (list(range(50)), list(range(100, 150)))
    assert after[0].tick > before[-1].tick + 1
    assert base64.b64encode(b"me:s3cret").decode() in requests[1]
    assert f"http://{host}: the stream ended. Connecting again." in (said := capsys.readouterr().err)
    assert "s3cret" not in said


def test_motion_jpeg_from_a_camera_is_live_and_timed_by_its_arrival(tmp_path, monkeypatch):
    pictures = [encode_frame(videos.numbered(number), "jpeg") for number in range(20)]
    part = b"--b\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n"
    body = b"".join(part % (len(picture), picture) for picture in pictures)
    moments = iter(range(10**6))
    monkeypatch.setattr(receiver, "monotonic", lambda: next(moments) * 0.1)
    monkeypatch.setattr(receiver, "MOST_DELAY_SECONDS", 1e9)
    with cameras.server(cameras.http(body, Content_Type="multipart/x-mixed-replace;boundary=b")) as (host, _):
        (samples,) = connections(watch(f"http://{host}/video"), 1)
    assert sorted(set(shown(samples))) == list(range(20))
    assert len(samples) > 80  # at the 25 frames a second that FFmpeg assumes, there would be 20


def test_an_rtsp_source_is_read_and_connected_to_again(tmp_path):
    paths = [videos.write(tmp_path / f"{first}.h264", first=first, **NO_REORDERING) for first in (0, 100)]
    with cameras.server(*map(cameras.rtsp, paths)) as (host, _):
        before, after = connections(watch(f"rtsp://{host}/camera"), 2)
    assert (shown(before)[:45], shown(after)[:45]) == (list(range(45)), list(range(100, 145)))


def test_a_source_that_falls_silent_is_given_up(monkeypatch):
    monkeypatch.setattr(receiver, "SILENCE_SECONDS", 0.1)
    with cameras.server(lambda requests, _: list(requests)) as (host, _), pytest.raises(InputError, match="not answer"):
        list(watch(f"http://{host}/"))


@needs_pipes
def test_neither_a_playlist_nor_a_redirection_opens_anything_else(tmp_path):
    video = videos.write(tmp_path / "a.ts")
    with cameras.server(*[cameras.http(video.read_bytes())] * 3) as (other, reached):
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nhttp://{other}/a.ts\n#EXT-X-ENDLIST\n".encode()
        answers = cameras.http(playlist), cameras.http(status="302 Found", Location=f"http://{other}/a.ts")
        joined = f"ffconcat version 1.0\nfile {video.name}\n".encode()
        with cameras.server(*answers) as (host, _), cameras.pipe(tmp_path / "pipe", joined) as pipe:
            for source in (f"http://{host}/list.m3u8", f"http://{host}/moved", pipe):
                with pytest.raises(InputError):
                    list(watch(source))
    assert not reached


@pytest.mark.parametrize("scheme", ["http", "rtsp"])
def test_no_error_quotes_a_password(scheme):
    password = "s3" + "cret"
    with cameras.server(cameras.http(status="404 Not Found")) as (host, _), pytest.raises(InputError) as error:
        list(watch(f"{scheme}://me:{password}@{host}/a?password={password}"))
    assert password not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("rtsp://me:s3cret@camera.test:554/user=me_password=s3cret?key=s3cret", "rtsp://camera.test:554"),
        ("HTTP://me:s3@cret@[::1]/a", "http://[::1]"),
        ("http://me:12/s3cret@camera.test/a", "http://..."),
        ("http://camera.test/a?password=p@s3cret", "http://..."),
    ],
)
def test_an_address_is_named_by_its_host_alone(given, name):
    address = stream_address(given)
    assert address.name == name
    assert "s3cret" not in repr(address)


def test_other_kinds_of_address_are_refused_and_files_are_no_streams(tmp_path):
    with pytest.raises(InputError, match=r"^ftp://camera\.test: only rtsp"):
        stream_address("ftp://me:s3cret@camera.test/a")
    with pytest.raises(InputError, match="^That is neither a file nor an address"):
        stream_address("rtsp:/me:s3cret@camera.test/a")
    assert stream_address(str(videos.write(tmp_path / "pipe:0.mp4", 1))) is None
