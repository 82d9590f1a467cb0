"""Finding media files under a folder, however it is laid out."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from vidcl.data.decoding.kinds import VIDEO_SUFFIXES, is_image, is_video
from vidcl.errors import InputError

_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def is_hidden(name: str) -> bool:
    return name.startswith(".") or name in _SYSTEM_FOLDERS


def composed(name: str) -> str:
    """One spelling of an accented name: macOS stores the letter and its accent apart."""
    return unicodedata.normalize("NFC", name)


def require_folder(folder: Path) -> None:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder.")


def walk(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files, in a fixed order. Links are followed, but never in a circle."""
    require_folder(root)
    for name, folders, files in os.walk(root, followlinks=True):
        folder = Path(name)
        real = folder.resolve()
        circular = [child for child in folders if real.is_relative_to((folder / child).resolve())]
        folders[:] = sorted(child for child in folders if not is_hidden(child) and child not in circular)
        yield folder, [folder / file for file in sorted(files) if not is_hidden(file)]


def listed_stem(entry: str) -> str:
    """The name in a list's entry, without its folders (of either slash) or a video's extension."""
    path = PureWindowsPath(entry.strip())
    return path.stem if path.suffix.lower() in VIDEO_SUFFIXES else path.name


class VideoIndex:
    """The videos and folders of frames under a root, by name without extension."""

    def __init__(self, root: Path, ignore_case: bool = False) -> None:
        self._fold = str.casefold if ignore_case else str
        self._paths: defaultdict[str, list[Path]] = defaultdict(list)
        for folder, files in walk(root):
            for path in filter(is_video, files):
                self._paths[self._fold(composed(path.stem))].append(path)
            if any(map(is_image, files)):
                self._paths[self._fold(composed(folder.name))].append(folder)

    def find(self, *stems: str, label: str = "") -> Path | None:
        """The first of `stems` that is there. Of several copies, a video in the label's folder is preferred."""
        for stem in stems:
            if paths := self._paths.get(self._fold(composed(stem))):
                return min(paths, key=lambda path: (path.parent.name.casefold() != label.casefold(), path.is_dir()))
        return None
