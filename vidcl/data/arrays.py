"""Clips held in memory: tensors, arrays and PIL images."""

import hashlib
from typing import Any

import numpy as np
import torch
from PIL import Image

from vidcl.data.codecs import CodedClip
from vidcl.data.decoding.geometry import MAX_IMAGE_PIXELS, check_size
from vidcl.data.decoding.images import ANIMATED_FORMATS, UNREADABLE, image_pixels
from vidcl.data.decoding.jobs import Settings, code_frame, join_frames, short_digest
from vidcl.data.decoding.timeline import Request, Timeline, choose
from vidcl.data.manifest import WHOLE
from vidcl.errors import InputError

Array = torch.Tensor | np.ndarray
Pixels = Array | Image.Image | list[Any] | tuple[Any, ...]

GREY, RGB, RGBA = CHANNELS = 1, 3, 4
_OVERSHOOT = 0.25  # bicubic resizing takes floats this far past 0 and 1, at a few sharp edges
_OVERSHOOTING_SHARE = 0.02


def is_pixels(value: object) -> bool:
    """Whether a value is meant as one clip: an array, a PIL image, or a list of pictures. No pixel is read.

    A list of videos is not one clip, and nor is an array of file names.
    """
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_picture, value))
    if isinstance(value, np.ndarray):
        return value.dtype.kind not in "OSTU"
    return isinstance(value, torch.Tensor | Image.Image)


def clip_of(pixels: Pixels, settings: Settings) -> CodedClip:
    """What decoding gives for a file with these frames: the same choice of frames, size and codec.

    Args:
        pixels: a picture, as [H, W], [H, W, C], [C, H, W] or a PIL image; a list of pictures, which are frames; or
            a video, as [T, H, W], [T, H, W, C], [T, C, H, W] or [C, T, H, W]. Channels are grey, RGB or RGBA.
            Values are whole numbers from 0 to 255, or floats from 0 to 1.
        settings: how files are decoded.
    """
    frames = _frames(pixels)
    timeline = Timeline(np.arange(len(frames), dtype=np.float64), len(frames))
    (numbers,) = choose(timeline, Request([WHOLE], settings.frames, settings.short_side))
    kept = [code_frame(_rgb(frames[number], settings.short_side), settings, len(frames) == 1) for number in numbers]
    return join_frames(kept, _digest(frames))


def digest_of(pixels: Pixels) -> int:
    """The digest that `clip_of` gives. It depends on the pictures alone, not on their layout or type."""
    return _digest(_frames(pixels))


def _digest(frames: np.ndarray) -> int:
    content = hashlib.sha256(repr(frames.shape[:3]).encode())
    for frame in frames:
        content.update(np.ascontiguousarray(frame if frame.shape[2] == RGB else _rgb(frame)).data)
    return short_digest(content.digest())


def _rgb(frame: np.ndarray, short_side: int | None = None) -> np.ndarray:
    return image_pixels(Image.fromarray(frame[..., 0] if frame.shape[2] == GREY else frame), short_side)


def _is_picture(value: object) -> bool:
    if isinstance(value, Array) and is_pixels(value):
        return value.ndim == 2 or (value.ndim == 3 and (value.shape[0] in CHANNELS or value.shape[2] in CHANNELS))
    return isinstance(value, Image.Image)


def _frames(pixels: Pixels) -> np.ndarray:
    """uint8 [T, H, W, C]."""
    return _eight_bits(_stacked(pixels) if isinstance(pixels, list | tuple) else _channels_last(_array(pixels)))


def _stacked(pictures: list[Any] | tuple[Any, ...]) -> np.ndarray:
    if not pictures:
        raise InputError("The list of frames is empty.")
    if not all(map(_is_picture, pictures)):
        raise InputError("A list is read as the frames of one clip, and this one holds something other than pictures.")
    frames = [_channels_last(_array(picture)) for picture in pictures]
    shapes = list(dict.fromkeys(frame.shape[1:] for frame in frames))
    if len(shapes) > 1:
        raise InputError(
            f"A list is read as the frames of one clip, and these differ in shape: {list(shapes[0])} and "
            f"{list(shapes[1])}. Give separate pictures one at a time."
        )
    return np.concatenate(frames)


def _array(pixels: object) -> np.ndarray:
    if isinstance(pixels, Image.Image):
        return _image_array(pixels)
    if isinstance(pixels, torch.Tensor):  # NumPy has no bfloat16
        return (pixels.float() if pixels.is_floating_point() else pixels).numpy(force=True)
    if isinstance(pixels, np.ndarray):
        return np.asarray(pixels)
    raise InputError(f"A clip in memory is a tensor, an array or PIL images, not {type(pixels).__name__}.")


def _image_array(image: Image.Image) -> np.ndarray:
    if image.format in ANIMATED_FORMATS and getattr(image, "is_animated", False):
        raise InputError("This PIL image is an animation. Give its file, or a list with a copy() of each frame.")
    try:
        return image_pixels(image, None)
    except (*UNREADABLE, AssertionError, AttributeError) as error:  # the last two, once its file has been closed
        raise InputError(f"A PIL image cannot be read: it is damaged, or its file was closed ({error}).") from error


def _channels_last(values: np.ndarray) -> np.ndarray:
    """[T, H, W, C]. A picture's sides are longer than any number of channels, which tells the axes apart."""
    shape = list(values.shape)
    if values.dtype.kind not in "uif":
        raise InputError(f"Pixels are whole numbers or floats, not {values.dtype}.")
    if not values.size:
        raise InputError(f"An array of shape {shape} is empty.")
    if values.ndim > 4:
        raise InputError(f"An array of shape {shape} looks like a batch of clips. Give each clip by itself.")
    if values.ndim < 2:
        raise InputError(f"An array of shape {shape} is neither a picture nor a video.")
    if values.ndim == 2:
        frames = values[None, :, :, None]
    elif shape[-1] in CHANNELS:
        frames = values if values.ndim == 4 else values[None]
    else:
        frames = np.moveaxis(_time_first(values if values.ndim == 4 else values[None], shape), 1, -1)
    _, height, width, _ = frames.shape
    if min(height, width) <= RGBA:
        raise InputError(f"An array of shape {shape} has no axes that could be a picture's height and width.")
    try:
        check_size(width, height, MAX_IMAGE_PIXELS)
    except InputError as error:
        raise InputError(f"An array of shape {shape} is not read: {error}.") from error
    return frames


def _time_first(values: np.ndarray, shape: list[int]) -> np.ndarray:
    """[T, C, H, W], from that or [C, T, H, W]. `shape` is the one that the user gave."""
    first, second = values.shape[:2]
    if second not in CHANNELS:
        if first not in (GREY, RGB):
            raise InputError(f"An array of shape {shape} has no axis of 1, 3 or 4 channels where one is expected.")
        return values.swapaxes(0, 1)
    one_picture = first == 1 and second != RGBA
    if first not in (GREY, RGB) or one_picture or (second == RGBA and _is_opaque(values[:, 3])):
        return values
    if (first, second) == (RGB, 4):  # X3D-XS takes four frames
        return values.swapaxes(0, 1)
    raise InputError(
        f"In an array of shape {shape}, frames cannot be told from channels. Put the channels last: [T, H, W, C]."
    )


def _is_opaque(plane: np.ndarray) -> bool:
    return bool((plane == 255).all() or (plane == 1).all())


def _eight_bits(frames: np.ndarray) -> np.ndarray:
    if frames.dtype == np.uint8:
        return frames
    low, high = float(frames.min()), float(frames.max())
    if not np.isfinite([low, high]).all():
        raise InputError("The pixels hold NaN or infinity.")
    if frames.dtype.kind == "f" and _runs_from_0_to_1(frames, low, high):
        return np.stack([(frame.astype(np.float32).clip(0, 1) * 255).round().astype(np.uint8) for frame in frames])
    # pytorchvideo decodes to floats that are whole numbers.
    if low >= 0 and high <= 255 and all((frame == frame.round()).all() for frame in frames):
        return frames.astype(np.uint8)
    advice = "They look normalised; leave that step out, as the model does its own." if low < 0 else "Scale them."
    raise InputError(
        f"The pixels run from {low:g} to {high:g}, and must be whole numbers from 0 to 255, or floats from 0 to 1. "
        f"{advice}"
    )


def _runs_from_0_to_1(frames: np.ndarray, low: float, high: float) -> bool:
    """A dull clip stays near that range when it is normalised, but then much of it lies below 0."""
    if low >= 0 and high <= 1:
        return True
    near = low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT
    return near and bool(np.mean((frames < -0.01) | (frames > 1.01)) <= _OVERSHOOTING_SHARE)
