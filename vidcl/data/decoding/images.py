"""Reading images: still, animated, or the numbered frames of a clip."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from vidcl.data.decoding.frame_folders import frame_files
from vidcl.data.decoding.geometry import MAX_CLIP_FRAMES, MAX_IMAGE_PIXELS, check_hours, check_size, fitted
from vidcl.data.decoding.timeline import Request, Timeline, choose
from vidcl.data.manifest import WHOLE
from vidcl.errors import InputError

T = TypeVar("T")
_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "AVIF", "HEIF", "GIF")
# The further pictures of a JPEG, TIFF or HEIC file are previews, pages or depth maps.
ANIMATED_FORMATS = ("PNG", "WEBP", "AVIF", "GIF")
UNREADABLE = (OSError, EOFError, RuntimeError, SyntaxError, ValueError, Image.DecompressionBombError)


@cache
def _available_formats() -> list[str]:
    """Pillow raises a KeyError for a format that it was built without."""
    import pi_heif

    pi_heif.register_heif_opener()
    Image.init()
    return [name for name in _FORMATS if name in Image.OPEN]


@contextmanager
def _open_image(path: Path) -> Iterator[Image.Image]:
    """Pillow's errors in the block become InputErrors."""
    try:
        with Image.open(path, formats=_available_formats()) as opened:
            check_size(*opened.size, MAX_IMAGE_PIXELS)
            yield opened
    except UNREADABLE as error:
        raise InputError(f"not a readable image ({str(error).strip()})") from error


def read_image(path: Path, short_side: int | None, size: tuple[int, int] | None = None) -> np.ndarray:
    """Upright RGB, with transparency over white."""
    with _open_image(path) as opened:
        return image_pixels(opened, short_side, size)


def image_pixels(opened: Image.Image, short_side: int | None, size: tuple[int, int] | None = None) -> np.ndarray:
    opened.draft(None, fitted(*opened.size, short_side and 2 * short_side))
    image = ImageOps.exif_transpose(opened)
    if image.mode.startswith(("I", "F")):  # Pillow would clip the values at 255
        image = Image.fromarray(_eight_bits(np.asarray(image), opened.format))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    size = size or fitted(*image.size, short_side)
    return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR))


def _eight_bits(values: np.ndarray, file_format: str | None) -> np.ndarray:
    """16-bit pixels have a fixed white. Wider ones have none, so only the customary scales are accepted."""
    if values.itemsize == 2 or (file_format != "TIFF" and values.dtype.kind != "f"):
        return (values >> 8).astype(np.uint8)
    low, high = values.min(), values.max()
    if values.dtype.kind == "f" and low >= -0.05 and high <= 1.05:  # resampling overshoots a little
        return (values.clip(0, 1) * 255).round().astype(np.uint8)
    if low >= 0 and high <= 255 and (values == values.round()).all():
        return values.astype(np.uint8)
    if values.dtype.kind != "f" and low >= 0 and high < 2**16:
        return (values >> 8).astype(np.uint8)
    raise InputError(f"its pixels run from {low:g} to {high:g}, on no known scale; save it with 8 or 16 bits")


def _animation(opened: Image.Image, heartbeat: Callable[[], None]) -> tuple[range, Timeline] | None:
    """The positions in the file of an animation's frames, and their times. None for a still image."""
    count = getattr(opened, "n_frames", 1) if opened.format in ANIMATED_FORMATS else 1
    if count == 1:
        return None
    if count > MAX_CLIP_FRAMES:
        raise InputError(f"{count} frames are past the limit of {MAX_CLIP_FRAMES} an animated image")
    # An animated PNG may begin with a picture that only programs without animation show.
    positions, seconds = range(1 if opened.info.get("default_image") else 0, count), []
    for position in positions:
        opened.seek(position)
        opened.load()  # a WebP frame's duration is known only now
        milliseconds = opened.info.get("duration", 0)
        seconds.append(milliseconds / 1000 if milliseconds > 10 else 0.1)  # as browsers do
        heartbeat()
    edges = np.cumsum([0, *seconds])
    check_hours(edges[-1])
    return positions, Timeline(edges[:-1], float(edges[-1]))


def animation_duration(path: Path) -> float | None:
    """Seconds; None for a still image."""
    with _open_image(path) as opened:
        animation = _animation(opened, lambda: None)
    return animation[1].duration if animation else None


def _untimed(count: int, request: Request) -> Timeline:
    if any(span != WHOLE for span in request.spans):
        raise InputError("images have no time stamps, so a start or an end cannot be cut from them")
    return Timeline(np.arange(count, dtype=np.float64), count)


def read_image_file(path: Path, request: Request, keep: Callable[[np.ndarray], T]) -> tuple[dict[int, T], Timeline]:
    with _open_image(path) as opened:
        animation = _animation(opened, request.heartbeat)
        if animation is None:
            timeline = _untimed(1, request)
            return {0: keep(image_pixels(opened, request.short_side))}, timeline
    positions, timeline = animation
    kept = {}
    with _open_image(path) as opened:  # afresh, since Pillow cannot rewind every animation
        for number in np.unique(np.concatenate(choose(timeline, request))).tolist():
            opened.seek(positions[number])
            kept[number] = keep(image_pixels(opened, request.short_side))
            request.heartbeat()
    return kept, timeline


def read_frame_folder(path: Path, request: Request, keep: Callable[[np.ndarray], T]) -> tuple[dict[int, T], Timeline]:
    files = frame_files(path)
    if not files:
        raise InputError("a folder with no images in it")
    timeline = _untimed(len(files), request)
    kept, size = {}, None
    for number in choose(timeline, request)[0].tolist():
        pixels = read_image(files[number], request.short_side, size)
        kept[number], size = keep(pixels), (pixels.shape[1], pixels.shape[0])
        request.heartbeat()
    return kept, timeline
