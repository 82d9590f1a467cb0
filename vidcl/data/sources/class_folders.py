"""Folders that give their clips' classes, and perhaps their splits and groups."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vidcl.data.manifest import Manifest, Row, split_named
from vidcl.data.sources.finding import composed, list_folder, require_folder
from vidcl.data.sources.naming import claim_name, class_names, default_group
from vidcl.data.sources.searching import ClipSearch, is_media, is_sidecar
from vidcl.errors import InputError

# Subfolders with these names say what kind of file they hold, not which recording.
_KIND_NAMES = "video videos clip clips image images img imgs photo photos pictures frames rgb raw data mp4 avi mov jpg"


@dataclass(frozen=True)
class _Found:
    path: Path
    split: str
    class_folder: str
    subfolders: tuple[str, ...]  # between the class's folder and the clip, without those that name a kind of file


def read_folder(root: Path, frame_folders: bool | None = None, known: Sequence[str] = ()) -> Manifest:
    """`root/<class>/*` or `root/{train,val,test}/<class>/*`. Classes are spelt as in `known`, where they are in it."""
    require_folder(root)
    search, found = ClipSearch(frame_folders), []
    for split, base in _split_folders(root, search):
        for folder in _class_folders(base, search):
            clips = search.in_class(folder)
            if not clips:
                search.remark("class folders with no clips, ignored", [folder])
            found += [_Found(clip, split, folder.name, _subfolders(clip, folder)) for clip in clips]
    if not found:
        raise InputError(f"{root} holds no videos or images in class folders, such as {root / 'cats' / '1.mp4'}.")
    notes, rows, taken = Counter[str](), [], set[str]()
    classes = class_names((clip.class_folder for clip in found), known, notes)
    depth = int(_share_one_subfolder(found))
    for clip in found:
        label, name = classes[clip.class_folder], claim_name(clip.path.relative_to(root).as_posix(), taken)
        # The split is no part of a group's name, so that a recording on both sides of it shows.
        group = f"{label}/{clip.subfolders[depth]}" if clip.subfolders[depth:] else default_group(clip.path)
        rows.append(Row(name, label, clip.split, group, clip.path))
    return Manifest.of_rows("folder", rows, notes + search.notes())


def _names_a_kind(name: str) -> bool:
    return name.casefold() in _KIND_NAMES.split()


def _subfolders(clip: Path, class_folder: Path) -> tuple[str, ...]:
    return tuple(composed(name) for name in clip.parts[len(class_folder.parts) : -1] if not _names_a_kind(name))


def _share_one_subfolder(found: list[_Found]) -> bool:
    """Whether every class keeps all its clips in a subfolder of one name. That is no recording, unless numbered."""
    names = {clip.subfolders[0] if clip.subfolders else "" for clip in found}
    several_classes = len({clip.class_folder for clip in found}) > 1
    return several_classes and len(names) == 1 and not min(names)[-1:].isdigit()


def _is_broken_link(path: Path) -> bool:
    try:
        return path.is_symlink() and not path.exists()
    except PermissionError:  # it leads into a folder that may not be entered
        return True


def _entries(folder: Path) -> tuple[list[Path], list[Path]]:
    """The folders in `folder`, with broken links that may have led to one; and its files."""
    try:
        folders, files = list_folder(folder)
    except OSError as error:
        cause = "a link to nothing" if isinstance(error, FileNotFoundError) else error.strerror
        raise InputError(f"{folder} cannot be read ({cause}).") from error
    broken = [p for p in files if not (is_media(p) or is_sidecar(p)) and _is_broken_link(p)]
    return sorted(folders + broken), [path for path in files if path not in broken]


def _note_loose(files: list[Path], search: ClipSearch) -> None:
    search.remark("files outside any class folder, ignored", search.without_sidecars(files))


def _class_folders(base: Path, search: ClipSearch) -> list[Path]:
    folders, files = _entries(base)
    _note_loose(files, search)
    return folders


def _split_folders(root: Path, search: ClipSearch) -> list[tuple[str, Path]]:
    """The folders that hold the class folders, each with its split. `train` may also be the name of a class."""
    folders, files = _entries(root)
    named = [folder for folder in folders if split_named(folder.name)]
    others = [folder for folder in folders if folder not in named]
    if others:
        if any(map(_holds_folders_of_clips, named)) and (len(named) > 1 or not _holds_clips(named[0])):
            raise InputError(
                f"{root} has both split folders and '{others[0].name}'. Move '{others[0].name}' into a split, or "
                f"away. If '{named[0].name}' is a class, list the clips in a CSV file."
            )
        return [("", root)]
    if len(named) < 2 and not any(map(_holds_folders_of_clips, named)):
        return [("", root)]
    _note_loose(files, search)
    return [(split_named(folder.name), folder) for folder in named]


def _holds_folders_of_clips(folder: Path) -> bool:
    return any(not _names_a_kind(child.name) for child in _entries(folder)[0])


def _holds_clips(folder: Path) -> bool:
    """Whether a file or a folder of frames lies directly in it, as in a class's folder and not in a split's."""
    return any(clip.parent == folder for clip in ClipSearch().in_class(folder))
