from dataclasses import replace

import h5py
import numpy as np
import pytest
import videos
from hypothesis import given
from hypothesis import strategies as st
from support import noise

from vidcl import InputError
from vidcl.data.clip_file import ClipFile, clip_bytes, empty_file_bytes, write_clips
from vidcl.data.codecs import CODECS, CodedClip, encode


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
