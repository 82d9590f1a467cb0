from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image

from vidcl.data.arrays import clip_of, digest_of, is_pixels
from vidcl.data.decoding.jobs import Job, Settings, run_job
from vidcl.errors import InputError

SETTINGS = Settings(frames=8, short_side=24)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def decoded(path, settings):
    return replace(run_job(Job(path), settings)[0].clip, digest=0)


@pytest.mark.parametrize("settings", [SETTINGS, Settings(None, None, lossless=True), Settings(32, 256, quality=50)])
@pytest.mark.parametrize("channels", [(), (3,), (4,)])
def test_frames_in_memory_give_what_their_files_give(tmp_path, settings, channels):
    frames = noise(21, 30, 41, *channels)
    for number, frame in enumerate(frames):
        Image.fromarray(frame).save(tmp_path / f"{number}.png")
    assert replace(clip_of(frames, settings), digest=0) == decoded(tmp_path, settings)
    assert replace(clip_of(frames[0], settings), digest=0) == decoded(tmp_path / "0.png", settings)


@pytest.mark.parametrize("count", [2, 4, 5, 16])
def test_every_layout_and_type_gives_the_same_clip(count):
    frames = noise(count, 30, 41, 3)
    tensor = torch.from_numpy(frames).permute(0, 3, 1, 2)
    opaque = torch.cat([tensor, torch.full_like(tensor[:, :1], 255)], 1)
    forms = [tensor, tensor.transpose(0, 1), tensor.transpose(0, 1).float(), (tensor / 255).requires_grad_(), opaque]
    forms += [frames / 255, frames.astype(np.int64), (frames / 255).astype(np.float16), list(frames), tuple(tensor)]
    forms += [[Image.fromarray(frame) for frame in frames], frames[..., ::-1].copy()[..., ::-1], list(opaque / 255)]
    expected = clip_of(frames, SETTINGS)
    for form in forms:
        assert is_pixels(form)
        assert clip_of(form, SETTINGS) == expected
        assert digest_of(form) == expected.digest


def test_grey_is_read_with_or_without_its_axis():
    grey = noise(6, 30, 41)
    forms = [grey, grey[..., None], grey[:, None], grey[None], list(grey), grey[..., None].repeat(3, -1)]
    assert len({digest_of(form) for form in forms}) == 1
    assert len({digest_of(form) for form in (grey[0], grey[:1], grey[:1, None], Image.fromarray(grey[0]))}) == 1


def test_the_digest_sees_every_frame_their_order_and_their_shape():
    frames = noise(40, 30, 41, 3)
    changed = frames.copy()
    changed[0, 0, 0, 0] ^= 1  # in a frame that is not kept
    assert len({digest_of(form) for form in (frames, changed, frames[::-1], frames.reshape(40, 41, 30, 3))}) == 4


def test_a_photo_is_turned_upright_and_left_as_it_was(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(noise(200, 300, 3)).save(tmp_path / "photo.jpg", exif=exif)
    with Image.open(tmp_path / "photo.jpg") as photo:
        clip = clip_of(photo, SETTINGS)
        assert (clip.height, clip.width, photo.size) == (36, 24, (300, 200))


def test_floats_may_overshoot_as_resizing_leaves_them():
    picture = torch.zeros(1, 3, 100, 100)
    picture[..., 50:] = 1
    resized = torch.nn.functional.interpolate(picture, (230, 230), mode="bicubic")
    assert resized.min() < -0.05
    assert digest_of(resized) == digest_of(resized.clamp(0, 1))
    assert clip_of(resized.bfloat16(), SETTINGS).frames == 1


@pytest.mark.parametrize(
    ("pixels", "cause"),
    [
        ((noise(8, 3, 30, 41) / 255 - 0.45) / 0.225, "normalised"),
        (noise(8, 3, 30, 41) / 1000 - 0.1, "normalised"),
        (noise(30, 41, 3) * 0.9, "from 0 to 229.5"),
        (noise(30, 41).astype(np.uint16) * 16, "from 0 to 4080"),
        (np.full((30, 41), np.nan), "NaN"),
        (noise(30, 41) > 9, "not bool"),
        (noise(2, 8, 3, 30, 41), "batch of clips"),
        ([noise(8, 3, 30, 41)] * 2, "other than pictures"),
        ([noise(30, 41, 3), noise(41, 30, 3)], "differ in shape"),
        (noise(0, 3, 30, 41), "empty"),
        ([], "empty"),
        (noise(768), "neither"),
        (noise(8, 768), "aspect ratio"),
        (noise(8, 30, 41, 2), "no axis of 1, 3 or 4"),
        (noise(30, 41, 2), "height and width"),
        (noise(3, 3, 30, 41), "cannot be told"),
        (noise(3, 1, 30, 41), "cannot be told"),
        (noise(4, 30, 41), "cannot be told"),
        ("a.mp4", "not str"),
    ],
)
def test_what_would_be_misread_is_refused(pixels, cause):
    with pytest.raises(InputError, match=cause):
        clip_of(pixels, SETTINGS)


def test_an_animation_and_a_closed_image_are_refused(tmp_path):
    first, second = map(Image.fromarray, noise(2, 30, 41))
    first.save(tmp_path / "a.gif", save_all=True, append_images=[second])
    first.save(tmp_path / "a.png")
    with Image.open(tmp_path / "a.gif") as animation, pytest.raises(InputError, match="animation"):
        digest_of(animation)
    with Image.open(tmp_path / "a.png") as closed:
        pass
    with pytest.raises(InputError, match="closed"):
        digest_of(closed)


def test_names_pairs_and_lists_of_videos_are_not_one_clip():
    video = noise(8, 30, 41, 3)
    others = ["a.mp4", b"a", [], ["a.mp4"], np.array(["a.mp4"]), [video], (video[0], "a"), (video[0], torch.tensor(1))]
    assert not any(map(is_pixels, others))
