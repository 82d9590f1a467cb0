import subprocess
import sys
from dataclasses import replace

import av
import h5py
import numpy as np
import pytest
import videos
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from support import noise

from vidcl import InputError, read_clip
from vidcl.data import codecs, generated
from vidcl.data.clip_file import ClipFile, clip_bytes, empty_file_bytes, write_clips
from vidcl.data.codecs import CODECS, CodedClip, encode
from vidcl.data.source import ClipList


@pytest.fixture
def path(tmp_path):
    clips = [replace(encode(noise(3, 8, 8, n), "raw"), name=f"clip {n}", label=n) for n in range(4)]
    write_clips(tmp_path / "clips.h5", clips, {"note": "é"})
    return tmp_path / "clips.h5"


@pytest.mark.parametrize("codec", CODECS)
def test_each_codec_gives_back_the_frames_asked_for(tmp_path, codec):
    frames = np.stack([videos.numbered(number, 49, 65) for number in range(9)])
    clip = replace(encode(frames, codec), name="a/猫.mp4", group="g", label=3, split="test", digest=2**64 - 1)
    write_clips(tmp_path / "clips.h5", [encode(noise(2), codec), clip], {})
    file = ClipFile(tmp_path / "clips.h5")
    decoded = file.decode(1, np.array([8, 2, 2, 0]))
    assert file.coded(1) == clip
    assert videos.numbers(decoded) == [8, 2, 2, 0]
    assert np.abs(decoded - frames[[8, 2, 2, 0]].astype(int)).mean() <= (0 if codec == "raw" else 4)


def test_h264_keeps_the_brightness_and_always_gives_the_same_bytes(rng):
    coarse = rng.integers(40, 215, (8, 4, 5, 3), np.uint8)
    frames = np.stack([Image.fromarray(each).resize((160, 120), Image.Resampling.BICUBIC) for each in coarse])
    clip = encode(frames, "h264")
    shift = (ClipList([clip]).decode(0, np.arange(8)) - frames.astype(float)).mean((0, 1, 2))
    assert np.abs(shift).max() < 0.3
    assert encode(frames, "h264") == clip


def test_without_x264_only_coding_h264_is_refused(tmp_path, monkeypatch):
    frames = np.stack([videos.numbered(number) for number in range(8)])
    stored = encode(frames, "h264")
    codecs.check_can_encode("h264")
    monkeypatch.setattr(av, "codecs_available", av.codecs_available - {"libx264"})
    for refused in (lambda: codecs.check_can_encode("auto"), lambda: encode(frames, "h264")):
        with pytest.raises(InputError, match="without the x264 encoder.*memory.codec=jpeg"):
            refused()
    codecs.check_can_encode("jpeg")
    assert videos.numbers(ClipList([stored]).decode(0, np.arange(8))) == list(range(8))
    generated.write_video(tmp_path / "demo.mp4", frames)
    with av.open(str(tmp_path / "demo.mp4")) as demo:
        assert demo.streams.video[0].codec_context.name == "mpeg4"
    assert np.abs(read_clip(tmp_path / "demo.mp4").permute(0, 2, 3, 1).numpy() - frames.astype(int)).mean() < 4


@given(st.lists(st.tuples(st.integers(1, 300_000), st.integers(1, 9), st.text(max_size=40)), max_size=12))
def test_the_size_estimate_is_an_upper_bound(tmp_path_factory, shapes):
    path = tmp_path_factory.getbasetemp() / "sized.h5"
    clips = [CodedClip("jpeg", [bytes(size)] * count, count, 1, 1, name, name) for size, count, name in shapes]
    write_clips(path, clips, {"kind": "memory"})
    assert path.stat().st_size <= empty_file_bytes({"kind": "memory"}) + sum(map(clip_bytes, clips))


def test_damage_is_named_or_harmless(path, rng):
    good = path.read_bytes()
    expected, named = [ClipFile(path).coded(row) for row in range(4)], 0
    for number, place in enumerate(rng.integers(len(good), size=150)):
        damaged = bytearray(good)
        damaged[place] ^= 1 << rng.integers(8)
        copy = path.with_name(f"{number}.h5")
        copy.write_bytes(damaged[:place] if number % 5 == 0 else damaged)
        try:
            file = ClipFile(copy)
            assert [file.coded(row) for row in range(len(file))] == expected
        except InputError as error:
            named += copy.name in str(error)
    assert named > 30


@pytest.mark.parametrize("options", [{"mode": "r"}, {"mode": "r+"}, {"mode": "r", "locking": False}])
def test_a_file_that_is_open_in_h5py_is_read(path, options):
    with h5py.File(path, **options) as own:
        file = ClipFile(path)
        assert np.array_equal(file.decode(2, np.arange(3)), noise(3, 8, 8, 2))
        file.close()
        assert len(own["clips"][:]) == 4


def test_h5py_can_read_a_file_that_is_open_here(path):
    file = ClipFile(path)
    with h5py.File(path) as own:
        assert len(own["clips"][:]) == 4
    assert np.array_equal(file.decode(2, np.arange(3)), noise(3, 8, 8, 2))


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_a_file_that_another_process_holds_is_read_and_need_not_be_closed(path, mode):
    code = (
        "import pathlib, sys, threading; from vidcl.data.clip_file import ClipFile\n"
        "file = ClipFile(pathlib.Path(sys.argv[1])); file.verify(); print(len(file))\n"
        "threading.Thread(target=lambda held: threading.Event().wait(), args=[file], daemon=True).start()"
    )
    with h5py.File(path, mode):
        reader = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert (reader.returncode, reader.stdout, reader.stderr) == (0, "4\n", "")


def test_a_file_that_cannot_be_opened_is_not_called_damaged(tmp_path):
    with pytest.raises(InputError, match="cannot be opened .No such file"):
        ClipFile(tmp_path / "absent.h5")


def test_a_newer_version_is_refused(path):
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 99
    with pytest.raises(InputError, match="version 99.*Upgrade"):
        ClipFile(path)


@pytest.mark.parametrize("kind", ["link", "storage"])
def test_a_file_cannot_point_outside_itself(path, kind):
    other = path.with_name("other.h5")
    other.write_bytes(path.read_bytes())
    with h5py.File(path, "r+") as file:
        size = len(file.pop("data"))
        if kind == "link":
            file["data"] = h5py.ExternalLink(str(other), "data")
        else:
            file.create_dataset("data", (size,), np.uint8, external=[(str(other), 0, size)])
    with pytest.raises(InputError, match="not stored in the file itself"):
        ClipFile(path)


def test_a_failed_write_leaves_the_old_file(path):
    def clips():
        yield encode(noise(1), "raw")
        raise OSError("no space")

    before = path.read_bytes()
    with pytest.raises(OSError, match="no space"):
        write_clips(path, clips(), {})
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]
