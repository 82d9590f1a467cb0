"""Folders that hold the numbered frames of one clip."""

import re
from pathlib import Path

from vidcl.data.decoding.kinds import is_image


def natural_key(name: str) -> list[str | int]:
    """Sorts frame2 before frame10."""
    return [int(part) if place % 2 else part.casefold() for place, part in enumerate(re.split(r"(\d+)", name))]


def frame_files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return sorted(filter(is_image, path.iterdir()), key=lambda file: natural_key(file.name))
