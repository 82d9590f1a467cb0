"""A user's own data: class folders, or a list in a CSV file or a workbook."""

from collections.abc import Sequence
from pathlib import Path

from vidcl.data.manifest import Manifest
from vidcl.data.sources.class_folders import read_folder
from vidcl.data.sources.clip_lists import read_csv
from vidcl.errors import InputError

__all__ = ["read_csv", "read_folder", "read_labelled"]


def read_labelled(data: Path, known: Sequence[str] = (), frame_folders: bool | None = None) -> Manifest:
    """Read either kind. Classes are spelt as in `known`, where they are in it."""
    if not data.exists():
        raise InputError(f"{data}: no such file or folder.")
    return read_folder(data, frame_folders, known) if data.is_dir() else read_csv(data, known)
