"""UCF-101, with an official split or one of vCLIMB's."""

import re
from pathlib import Path, PureWindowsPath

from vidcl.data.manifest import Manifest, Row
from vidcl.data.sources.finding import VideoIndex, listed_stem, require_folder
from vidcl.data.sources.vclimb import is_task_file, read_task_file
from vidcl.errors import InputError
from vidcl.files import read_text

_CLIP_NAME = re.compile(r"(.+_g\d+)_c\d+")
_LIST_LINE = re.compile(r"(.+?)(?:\s+\d+)?")


def source_video(stem: str) -> str | None:
    """UCF's clips `..._g07_c01` and `..._g07_c02` were cut from one video."""
    match = _CLIP_NAME.fullmatch(stem)
    return match[1].casefold() if match else None


def _read_lists(folder: Path, split: int) -> tuple[list[str], list[tuple[str, str, str]]]:
    require_folder(folder)
    if (folder / "ucfTrainTestlist").is_dir():  # as the official archive unpacks
        folder = folder / "ucfTrainTestlist"
    items, spelling = [], dict[str, str]()
    if (folder / "classInd.txt").is_file():
        names = [line.split()[-1] for line in read_text(folder / "classInd.txt").splitlines() if line.strip()]
        spelling = {name.casefold(): name for name in names}
    for part in ("train", "test"):
        path = folder / f"{part}list{split:02d}.txt"
        if not (text := read_text(path)).strip():
            raise InputError(f"{path} is empty.")
        for number, line in enumerate(text.splitlines(), 1):
            if match := _LIST_LINE.fullmatch(line.strip()):
                label = PureWindowsPath(match[1]).parent.name
                if not label:
                    raise InputError(f"{path}, line {number}: expected Class/video.avi, not '{line[:80]}'.")
                items.append((part, spelling.setdefault(label.casefold(), label), match[1]))
    return list(spelling.values()), items


def read(videos: Path, splits: Path, split: int = 1) -> Manifest:
    if is_task_file(splits):
        listed = read_task_file(splits, str)
        name, classes, tasks, items = listed.split_name, listed.classes, listed.tasks, listed.items
    else:
        name, tasks, (classes, items) = f"official split {split}", None, _read_lists(splits, split)
    index, rows = VideoIndex(videos, ignore_case=True), []
    for part, label, entry in items:
        stem = listed_stem(entry)
        rows.append(Row(stem, label, part, source_video(stem) or stem, index.find(stem, label=label)))
    return Manifest("ucf101", name, classes, rows, tasks)
