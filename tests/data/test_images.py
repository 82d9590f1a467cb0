"""Image files beyond the plain photo: animations, phone formats and wide pixels."""

import struct
import subprocess
import sys

import av
import numpy as np
import pytest
import videos
from PIL import Image, features

from vidcl import InputError, read_clip
from vidcl.data.decoding import jobs
from vidcl.data.decoding.kinds import is_image

RAMP = np.tile(np.arange(256), (16, 1))


def read(path, count=1, **span):
    return read_clip(path, count, **span).permute(0, 2, 3, 1).numpy()


def animate(path, count, **options):
    first, *rest = (Image.fromarray(videos.numbered(number)) for number in range(count))
    first.save(path, save_all=True, append_images=rest, **options)
    return path


@pytest.mark.parametrize("extension", ["webp", "png", "apng", "gif", "avif"])
def test_an_animation_is_a_clip_with_its_own_times(tmp_path, extension):
    if extension not in ("png", "apng", "gif", *features.get_supported_modules()):
        pytest.skip("this Pillow was built without the format")
    even = animate(tmp_path / f"even.{extension}", 40, duration=100)
    assert videos.numbers(read(even, 8)) == [2, 7, 12, 17, 22, 27, 32, 37]
    assert videos.numbers(read(even, 2, start=1, end=1.2)) == [10, 11]
    held = animate(tmp_path / f"held.{extension}", 10, duration=[100] * 9 + [3100])
    assert videos.numbers(read(held, 8)) == [2, 7, 9, 9, 9, 9, 9, 9]
    assert [jobs.file_duration(even), jobs.file_duration(held)] == pytest.approx([4, 4])


def test_the_poster_of_an_animated_png_is_not_a_frame(tmp_path):
    assert videos.numbers(read(animate(tmp_path / "a.png", 5, duration=100, default_image=True), 4)) == [1, 2, 3, 4]


@pytest.mark.parametrize(("name", "options"), [("previews.jpg", {"format": "MPO"}), ("pages.tif", {})])
def test_further_pictures_in_a_photo_are_not_frames(tmp_path, name, options):
    path = animate(tmp_path / name, 2, **options)
    assert videos.numbers(read(path, 3)) == [0, 0, 0]
    assert jobs.file_duration(path) is None


@pytest.mark.parametrize("extension", ["jfif", "JPE", "pnm"])
def test_other_extensions_of_known_formats(tmp_path, extension):
    path = tmp_path / f"photo.{extension}"
    Image.fromarray(videos.numbered(5)).save(path)
    assert is_image(path)
    assert videos.numbers(read(path)) == [5]


def box(kind, *parts, version=None):
    content = b"".join(parts) if version is None else struct.pack(">B3x", version) + b"".join(parts)
    return struct.pack(">I4s", 8 + len(content), kind) + content


def write_heic(path, turns):
    """As a phone does: HEVC tiles that show 1 and 2, in a grid that is cropped to 120x64 and then turned."""
    options = {"x265-params": "log-level=0", "g": "1"}
    with av.open(
        str(videos.write(path.with_suffix(".mp4"), 2, "libx265", size=(64, 64), options=options, first=1))
    ) as f:
        setup = f.streams.video[0].codec_context.extradata
        items = [bytes(packet) for packet in f.demux() if packet.size] + [struct.pack(">4B2H", 0, 0, 0, 1, 120, 64)]
    kinds = [struct.pack(">HH4sx", n + 1, 0, kind) for n, kind in enumerate([b"hvc1", b"hvc1", b"grid"])]
    places = [struct.pack(">4H2I", n + 1, 1, 0, 1, sum(map(len, items[:n])), len(items[n])) for n in range(3)]
    sizes = [box(b"ispe", struct.pack(">2I", width, 64), version=0) for width in (64, 120)]
    owners = struct.pack(">I" + "H3B" * 3, 3, 1, 2, 0x81, 2, 2, 2, 0x81, 2, 3, 2, 3, 0x84)
    properties = box(b"ipco", box(b"hvcC", setup), *sizes, box(b"irot", bytes([turns])))
    meta = [
        box(b"hdlr", struct.pack(">4x4s13x", b"pict"), version=0),
        box(b"pitm", struct.pack(">H", 3), version=0),
        box(b"iinf", struct.pack(">H", 3), *(box(b"infe", kind, version=2) for kind in kinds), version=0),
        box(b"iloc", struct.pack(">2BH", 0x44, 0, 3), *places, version=1),
        box(b"iref", box(b"dimg", struct.pack(">4H", 3, 2, 1, 2)), version=0),
        box(b"iprp", properties, box(b"ipma", owners, version=0)),
        box(b"idat", *items),
    ]
    path.write_bytes(box(b"ftyp", b"heic\0\0\0\0mif1heic") + box(b"meta", *meta, version=0))
    return path


@pytest.mark.parametrize(("name", "turns"), [("a.heic", 0), ("a.HEIF", 3), ("misnamed.jpg", 1)])
def test_a_phone_photo_is_whole_cropped_and_upright(tmp_path, name, turns):
    tiles = np.hstack([videos.numbered(number, 64, 64) for number in (1, 2)])
    expected, (picture,) = np.rot90(tiles[:, :120], turns), read(write_heic(tmp_path / name, turns))
    assert picture.shape == expected.shape
    assert np.abs(picture - expected.astype(int)).mean() < 4


def test_a_cut_phone_photo_is_named(tmp_path):
    path = write_heic(tmp_path / "a.heic", 0)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="a.heic: not a readable image"):
        read(path)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("unit.tif", (RAMP / 255).astype("f4")),
        ("bytes.tif", RAMP.astype("f4")),
        ("bytes.tif", RAMP.astype("i4")),
        ("words.tif", (RAMP * 257).astype("i4")),
        ("words.tif", (RAMP * 257).astype(">u2")),
        ("words.pgm", (RAMP * 257).astype("i4")),
    ],
)
def test_wide_pixels_run_from_black_to_white(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    assert np.array_equal(read(tmp_path / name)[0, :, :, 0], RAMP)


@pytest.mark.parametrize(
    "values",
    [(RAMP / 40).astype("f4"), (RAMP * np.nan).astype("f4"), (RAMP << 20).astype("i4"), (RAMP - 99).astype("i4")],
)
def test_wide_pixels_on_no_known_scale_are_refused(tmp_path, values):
    Image.fromarray(values).save(tmp_path / "a.tif")
    with pytest.raises(InputError, match="no known scale"):
        read(tmp_path / "a.tif")


def test_an_unreadable_image_is_named_by_a_pillow_without_avif(tmp_path):
    (tmp_path / "a.jpg").write_bytes(b"<html>Not found</html>")
    code = (
        "import pathlib, sys; sys.modules['PIL.AvifImagePlugin'] = None\n"
        "from vidcl.data.decoding.jobs import Job, Settings, run_job\n"
        "print(run_job(Job(pathlib.Path(sys.argv[1])), Settings())[0].cause)"
    )
    printed = subprocess.run([sys.executable, "-c", code, tmp_path / "a.jpg"], capture_output=True, text=True)
    assert printed.stdout.startswith("not a readable image"), printed.stderr
