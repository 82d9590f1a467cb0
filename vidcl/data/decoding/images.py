"""Reading still images, alone or as the numbered frames of a clip."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image, ImageOps

from vidcl.data.decoding.frame_folders import frame_files
from vidcl.data.decoding.geometry import MAX_IMAGE_PIXELS, check_size, fitted
from vidcl.data.decoding.timeline import Request, choose
from vidcl.data.manifest import WHOLE
from vidcl.errors import InputError

T = TypeVar("T")
_FORMATS = ["JPEG", "PNG", "BMP", "WEBP", "TIFF", "PPM", "AVIF", "GIF"]


def read_image(path: Path, short_side: int | None, size: tuple[int, int] | None = None) -> np.ndarray:
    """Upright RGB, with transparency over white."""
    try:
        with Image.open(path, formats=_FORMATS) as opened:
            check_size(*opened.size, MAX_IMAGE_PIXELS)
            opened.draft(None, fitted(*opened.size, short_side and 2 * short_side))
            image = ImageOps.exif_transpose(opened)
            if image.mode.startswith("I"):  # Pillow would clip 16-bit values at 255
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            size = size or fitted(*image.size, short_side)
            return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BILINEAR))
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"not a readable image ({error})") from error


def read_images(path: Path, request: Request, keep: Callable[[np.ndarray], T]) -> tuple[dict[int, T], np.ndarray]:
    files = frame_files(path)
    if not files:
        raise InputError("a folder with no images in it")
    if any(span != WHOLE for span in request.spans):
        raise InputError("images have no time stamps, so a start or an end cannot be cut from them")
    times = np.arange(len(files), dtype=np.float64)
    kept, size = {}, None
    for number in choose(times, request)[0].tolist():
        pixels = read_image(files[number], request.short_side, size)
        kept[number], size = keep(pixels), (pixels.shape[1], pixels.shape[0])
        request.heartbeat()
    return kept, times
