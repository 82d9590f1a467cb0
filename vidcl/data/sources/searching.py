"""Finding the clips among a user's files, and accounting for every file that is not one."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from vidcl.data.decoding.frame_folders import numbered_series
from vidcl.data.decoding.kinds import is_image, is_video
from vidcl.data.sources.finding import walk
from vidcl.data.sources.likeness import look_like_frames
from vidcl.errors import InputError
from vidcl.progress import say

_SIDECAR_KINDS = (
    "txt md rst rtf pdf doc docx odt ppt pptx htm html log nfo url",  # documents
    "csv tsv xls xlsx ods json jsonl xml yaml yml toml ini cfg eaf db sqlite parquet",  # tables and annotations
    "srt vtt ass ssa sub idx aae xmp thm lrv lrf moi cpi bdm mpl gpx",  # what cameras and editors put beside footage
    "wav mp3 m4a aac flac opus",  # sound
    "py ipynb sh bat npy npz mat pkl pt pth md5 sha1 sha256",  # code, and what it computes
)
_SIDECAR_SUFFIXES = frozenset(f".{extension}" for kind in _SIDECAR_KINDS for extension in kind.split())
_SIDECAR_NAMES = ("readme", "license", "licence", "copying", "notice", "notes", "makefile", "md5sums", "sha256sums")


def is_media(path: Path) -> bool:
    return is_video(path) or is_image(path)


def is_sidecar(path: Path) -> bool:
    """Whether a file's name shows that it holds no footage."""
    return path.suffix.lower() in _SIDECAR_SUFFIXES or path.name.lower() in _SIDECAR_NAMES


class ClipSearch:
    """Finds clips, and remembers what it passed over.

    Whatever may be footage is returned as a clip: a file of an unknown kind, a broken link, a folder that cannot be
    listed. Decoding then reads it, or names it with its cause.

    With `frame_folders` True, every subfolder of numbered images is one clip, and with False none is. With None,
    those are whose pictures look like a video's frames.
    """

    def __init__(self, frame_folders: bool | None = None) -> None:
        self._frame_folders = frame_folders
        self._remarks: dict[str, list[Path]] = {}

    def remark(self, what: str, paths: Iterable[Path]) -> None:
        for path in paths:
            self._remarks.setdefault(what, []).append(path)

    def notes(self) -> Counter[str]:
        """Each remark with its first example, and how many paths it applies to."""
        return Counter({f"{what}, such as {paths[0]}": len(paths) for what, paths in self._remarks.items()})

    def in_class(self, folder: Path) -> list[Path]:
        """The clips under a class's folder. Images directly in it are separate clips, however alike."""
        return self._search(folder, may_be_clip=False)

    def in_any(self, folder: Path) -> list[Path]:
        """The clips under a folder, which may itself be one."""
        return self._search(folder, may_be_clip=True)

    def without_sidecars(self, files: Iterable[Path]) -> list[Path]:
        kept = []
        for path in files:
            if is_sidecar(path):
                self.remark(f"files that are not footage ({path.suffix.lower() or 'no extension'}), ignored", [path])
            else:
                kept.append(path)
        return kept

    def _search(self, root: Path, may_be_clip: bool) -> list[Path]:
        clips: list[Path] = []
        for folder, files in walk(root, unreadable=clips):
            files = self.without_sidecars(files)
            if (may_be_clip or folder != root) and (frames := self._frames(folder, files, given=folder == root)):
                clips.append(folder)
                self.remark("folders of frames, each read as one clip", [folder])
                beside = [path for path in files if path not in frames]
                self.remark("images beside a clip's frames, ignored", filter(is_image, beside))
                files = [path for path in beside if not is_image(path)]
            clips += files
        return clips

    def _frames(self, folder: Path, files: list[Path], given: bool) -> set[Path]:
        if self._frame_folders is False or any(map(is_video, files)):
            return set()
        images = list(filter(is_image, files))
        series = numbered_series(images)
        if self._frame_folders and not given:
            lone_frame = len(images) == 1 and any(map(str.isdigit, images[0].stem))
            return set(images if lone_frame else series)
        if series and not look_like_frames(series):
            self.remark("folders of numbered photos, read as separate images", [folder])
            return set()
        return set(series)


def find_clips(paths: Iterable[Path], frame_folders: bool | None = None) -> list[Path]:
    """The files given and the clips in the folders given, for work without labels. It says what it passed over."""
    search, clips = ClipSearch(frame_folders), []
    for path in paths:
        found = search.in_any(path) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no videos or images.")
        clips += found
    for note, count in search.notes().items():
        say(f"{count} {note}")
    return clips
