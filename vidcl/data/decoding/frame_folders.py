"""Folders that hold the numbered frames of one clip."""

import re
from collections.abc import Iterable
from pathlib import Path

from vidcl.data.decoding.kinds import is_image

# Optical flow, depth and masks, which extraction tools write beside the frames: flow_x_00001.jpg, x_00001.jpg.
_DERIVED = re.compile(r"^[xyuv][\W_]*\d+$|(?<![a-z])(flow[xyuv]?|depth|mask|seg)(?![a-z])", re.IGNORECASE)
_NUMBER = re.compile(r"(\d+)")


def natural_key(name: str) -> list[str | int]:
    """Sorts frame2 before frame10."""
    return [int(part) if place % 2 else part.casefold() for place, part in enumerate(_NUMBER.split(name))]


def _in_order(images: Iterable[Path]) -> list[Path]:
    return sorted(images, key=lambda image: natural_key(image.name))


def numbered_series(images: list[Path]) -> list[Path]:
    """The images whose names differ in numbers alone, in order; empty unless there is one such series.

    Series derived from the frames do not count, and nor does an odd picture such as cover.jpg.
    """
    by_pattern: dict[str, list[Path]] = {}
    for image in images:
        by_pattern.setdefault(_NUMBER.sub("0", image.stem), []).append(image)
    own = [files for pattern, files in by_pattern.items() if not _DERIVED.search(pattern)] or [*by_pattern.values()]
    series = [files for files in own if len(files) > 1 and _NUMBER.search(files[0].stem)]
    odd_ones = len(own) - 1
    return _in_order(series[0]) if len(series) == 1 and odd_ones < len(series[0]) else []


def frame_files(path: Path) -> list[Path]:
    """The files that hold a clip: the file itself, or a folder's frames in order."""
    if not path.is_dir():
        return [path]
    images = list(filter(is_image, path.iterdir()))
    return numbered_series(images) or _in_order(images)
