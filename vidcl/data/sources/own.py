"""A user's own data: class folders, a list in a CSV file or a workbook, or a labelling tool's export."""

from collections.abc import Sequence
from pathlib import Path

from vidcl.data.manifest import Manifest
from vidcl.data.sources.class_folders import read_folder
from vidcl.data.sources.clip_lists import read_csv
from vidcl.data.sources.finding import list_folder
from vidcl.errors import InputError

__all__ = ["read_csv", "read_folder", "read_labelled", "read_list"]
_CVAT_FILE = "annotations.xml"


def read_labelled(data: Path, known: Sequence[str] = (), frame_folders: bool | None = None) -> Manifest:
    """Read any kind. Classes are spelt as in `known`, where they are in it."""
    if not data.exists():
        raise InputError(f"{data}: no such file or folder.")
    if not data.is_dir():
        return read_list(data, known)
    if _is_unpacked_export(data):
        return read_list(data / _CVAT_FILE, known)
    return read_folder(data, frame_folders, known)


def read_list(path: Path, known: Sequence[str] = ()) -> Manifest:
    """Read a table, or an export of Label Studio or CVAT, as its extension says."""
    match path.suffix.lower():
        case ".json":
            from vidcl.data.sources.exports.label_studio import read_label_studio

            return read_label_studio(path, known)
        case ".xml":
            from vidcl.data.sources.exports.cvat import read_cvat

            return read_cvat(path, known)
        case ".zip":
            raise InputError(f"{path} is an archive. Unpack it, and give its folder or its {_CVAT_FILE}.")
    return read_csv(path, known)


def _is_unpacked_export(folder: Path) -> bool:
    """Read as class folders, CVAT's archive would be one class called `images`."""
    return (folder / _CVAT_FILE).is_file() and {child.name for child in list_folder(folder)[0]} <= {"images", "videos"}
