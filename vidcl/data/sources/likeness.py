"""Telling a video's frames from numbered photos, by a look at a few neighbouring pictures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from vidcl.data.decoding.images import read_image
from vidcl.errors import InputError

_SIDE = 32
_PAIRS = 7
_ALIKE_SHARE = 0.4  # of the pairs; the others may span cuts
# Each bar lies between what frames a second apart reach, and what photos of one class do.
_SAME_EDGES = 0.5
_SAME_COLOURS = 0.45
_SAME_GREYS = 0.78  # unrelated pictures share more of 16 greys than of 4,096 colours
_SAME_LEVELS = 6  # of 255, for pictures too dark or too plain to have edges
_PHOTO_NAME = re.compile(r"^(IMG|DSC|PXL|_MG|GOPR)|(?i:photo)")


@dataclass(frozen=True)
class _Glimpse:
    shape: tuple[int, ...]
    pixels: np.ndarray
    edges: np.ndarray  # of length 1, or all zero
    colours: np.ndarray  # pixels counted by colour
    from_camera: bool

    @property
    def is_grey(self) -> bool:
        return bool(np.ptp(self.pixels, axis=2).mean() < 2)


def _is_from_camera(path: Path) -> bool:
    """Cameras name themselves in their photos. Tools that extract frames do not."""
    try:
        with Image.open(path, formats=["JPEG"]) as image:
            return ExifTags.Base.Make in image.getexif()
    except (OSError, SyntaxError, ValueError):
        return False


def _glimpse(path: Path) -> _Glimpse | None:
    """None for a picture that shows no scene: one that is unreadable, or mere noise."""
    try:
        if not path.is_file():
            return None
        picture = read_image(path, 2 * _SIDE)
    except (InputError, OSError):
        return None  # decoding names what is wrong with it
    pixels = np.asarray(Image.fromarray(picture).resize((_SIDE, _SIDE), Image.Resampling.BOX), np.int32)
    grey = pixels.mean(2)
    edges = np.concatenate([np.diff(grey, axis=0).ravel(), np.diff(grey, axis=1).ravel()])
    if np.mean(edges**2) > 1.3 * grey.var():  # in white noise the ratio is 2
        return None
    colours = np.bincount(((pixels >> 4) @ [256, 16, 1]).ravel(), minlength=4096)
    return _Glimpse(picture.shape, pixels, edges / max(np.linalg.norm(edges), 1), colours, _is_from_camera(path))


def _shared_colours(first: _Glimpse, second: _Glimpse) -> float:
    """The share of pixels with a match in colour, the commonest aside: it may be a backdrop that all photos have."""
    shared = np.minimum(first.colours, second.colours)
    return float((shared.sum() - shared.max() + 1) / (_SIDE**2 - shared.max() + 1))


def _are_alike(first: _Glimpse, second: _Glimpse) -> bool:
    if first.shape != second.shape:
        return False
    if first.edges @ second.edges > _SAME_EDGES:
        return True
    if first.from_camera:  # photos of one place share their colours; only a time-lapse keeps its view
        return False
    if np.abs(first.pixels - second.pixels).mean() < _SAME_LEVELS:
        return True
    # A moving camera shifts every edge, and keeps the colours.
    return _shared_colours(first, second) > (_SAME_GREYS if first.is_grey else _SAME_COLOURS)


def look_like_frames(series: Sequence[Path]) -> bool:
    """Whether neighbours among two or more pictures show the same scene. If none shows any, the names decide."""
    glimpse = cache(_glimpse)
    places = np.unique(np.linspace(0, len(series) - 2, _PAIRS).round().astype(int))
    alike = compared = 0
    for place in places:
        first, second = glimpse(series[place]), glimpse(series[place + 1])
        if first and second:
            compared += 1
            alike += _are_alike(first, second)
        if alike >= _ALIKE_SHARE * len(places):
            break
    return alike >= _ALIKE_SHARE * compared if compared else not _PHOTO_NAME.search(series[0].name)
