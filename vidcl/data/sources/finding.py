"""Finding media files under a folder, however it is laid out."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from vidcl.data.decoding.kinds import VIDEO_SUFFIXES, is_image, is_video
from vidcl.errors import InputError
from vidcl.progress import say

_SYSTEM_FOLDERS = ("__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found", "__pycache__")
_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "icon\r")


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _SYSTEM_FOLDERS + _SYSTEM_FILES


def composed(name: str) -> str:
    """One spelling of an accented name: macOS stores the letter and its accent apart."""
    return unicodedata.normalize("NFC", name)


def require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link that cannot be followed
        return False


def list_folder(folder: Path) -> tuple[list[Path], list[Path]]:
    """A folder's subfolders and its other entries, sorted, without hidden ones. A broken link is among the others."""
    folders, files = list[Path](), list[Path]()
    with os.scandir(folder) as entries:
        for entry in sorted(entries, key=lambda entry: entry.name):
            if not is_hidden(entry.name):
                (folders if _is_folder(entry) else files).append(folder / entry.name)
    return folders, files


def walk(root: Path, unreadable: list[Path] | None = None) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files, in a fixed order. Links are followed, but never in a circle.

    A folder that cannot be listed is added to `unreadable`; without that list, it is an error.
    """

    def visit(folder: Path, above: list[Path]) -> Iterator[tuple[Path, list[Path]]]:
        real = folder.resolve()
        if any(ancestor.is_relative_to(real) for ancestor in above):
            return
        try:
            folders, files = list_folder(folder)
        except OSError as error:
            if unreadable is None:
                raise InputError(f"{folder} cannot be read ({error.strerror}).") from error
            unreadable.append(folder)
            return
        yield folder, files
        for child in folders:
            yield from visit(child, [*above, real])

    return visit(root, [])


def listed_stem(entry: str) -> str:
    """The name in a list's entry, without its folders (of either slash) or a video's extension."""
    path = PureWindowsPath(entry.strip())
    return path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name


class VideoIndex:
    """The videos and folders of frames under a root, by name without extension."""

    def __init__(self, root: Path, ignore_case: bool = False) -> None:
        self._fold = str.casefold if ignore_case else str
        self._paths: defaultdict[str, list[Path]] = defaultdict(list)
        require_folder(root)
        unreadable: list[Path] = []
        for folder, files in walk(root, unreadable):
            for path in filter(is_video, files):
                self._paths[self._fold(composed(path.stem))].append(path)
            if any(map(is_image, files)):
                self._paths[self._fold(composed(folder.name))].append(folder)
        if unreadable:
            say(f"{len(unreadable)} folders cannot be read, such as {unreadable[0]}. Videos in them count as missing.")

    def find(self, *stems: str, label: str = "") -> Path | None:
        """The first of `stems` that is there. Of several copies, a video in the label's folder is preferred."""
        for stem in stems:
            if paths := self._paths.get(self._fold(composed(stem))):
                return min(paths, key=lambda path: (path.parent.name.casefold() != label.casefold(), path.is_dir()))
        return None
