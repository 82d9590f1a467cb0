import io

import pytest
import videos
from PIL import Image

from vidcl.data.decoding.kinds import IMAGE_SUFFIXES
from vidcl.data.decoding.sniffing import HEAD_BYTES, picture_suffix


@pytest.mark.parametrize("kind", ["jpeg", "png", "bmp", "webp", "tiff", "ppm", "avif"])
def test_a_picture_is_known_by_its_first_bytes(kind):
    Image.init()
    if kind.upper() not in Image.SAVE:
        pytest.skip("this Pillow cannot write the format")
    Image.new("RGB", (16, 16)).save(content := io.BytesIO(), kind)
    assert picture_suffix(content.getvalue()[:HEAD_BYTES]) == f".{kind}"
    assert f".{kind}" in IMAGE_SUFFIXES


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.avi", "a.ts"])
def test_a_video_is_not_taken_for_a_picture(name, tmp_path):
    assert picture_suffix(videos.write(tmp_path / name, 2).read_bytes()[:HEAD_BYTES]) == ""


def test_a_phone_photo_is_known_by_its_brand():
    assert picture_suffix(b"\x00\x00\x00\x18ftypheic\x00\x00\x00\x00") == ".heic"
