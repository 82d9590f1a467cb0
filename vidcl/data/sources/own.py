"""A user's own data: class folders, or a CSV file."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from vidcl.data.decoding.frame_folders import frame_files
from vidcl.data.decoding.kinds import is_image, is_video
from vidcl.data.manifest import WHOLE, Manifest, Row, Span
from vidcl.data.sources.finding import composed, is_hidden, require_folder, walk
from vidcl.data.sources.tables import read_table, split_named
from vidcl.data.sources.ucf101 import source_video
from vidcl.errors import InputError

_CLUTTER = ("thumbs.db", "desktop.ini")


def _are_frames(files: list[Path]) -> bool:
    """Images whose names differ in a number alone."""
    patterns = {re.sub(r"\d+", "0", path.stem) for path in files if is_image(path)}
    return len(patterns) == 1 and "0" in patterns.pop() and not any(map(is_video, files))


def find_clips(root: Path, frame_folders: bool = True, notes: Counter[str] | None = None) -> Iterator[Path]:
    """The videos, images and folders of frames under `root`, which is not itself a folder of frames."""
    notes = Counter() if notes is None else notes
    for folder, files in walk(root):
        if frame_folders and folder != root and _are_frames(files):
            notes["folders of numbered images, each read as one clip"] += 1
            yield folder
            continue
        for path in files:
            if is_video(path) or is_image(path):
                yield path
            elif path.name.casefold() not in _CLUTTER:
                notes[f"files of an unknown kind ({path.suffix or 'no extension'}), ignored"] += 1


def _default_group(path: Path) -> str:
    """Clips named as in UCF share their source; otherwise only copies of one file do."""
    if named := source_video(path.stem):
        return named
    content = hashlib.sha256()
    for file in frame_files(path)[:2]:
        if file.is_file():
            with file.open("rb") as opened:
                content.update(b"%d" % file.stat().st_size + opened.read(2**16))
    return content.hexdigest()[:16]


def _subfolders(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if path.is_dir() and not is_hidden(path.name))


def _manifest(source: str, rows: list[Row], notes: Counter[str]) -> Manifest:
    split_name = "as given" if any(row.split for row in rows) else "none"
    return Manifest(source, split_name, sorted({row.label for row in rows}), rows, notes=notes)


def read_folder(root: Path, frame_folders: bool = True) -> Manifest:
    """`root/<class>/*` or `root/{train,val,test}/<class>/*`."""
    require_folder(root)
    folders, rows, notes = _subfolders(root), [], Counter[str]()
    parts = [(split_named(folder.name), folder) for folder in folders if split_named(folder.name)]
    if any(_subfolders(folder) for _, folder in parts) and len(parts) < len(folders):
        other = next(folder.name for folder in folders if not split_named(folder.name))
        raise InputError(f"{root} has both split folders and '{other}'. Move '{other}' into a split, or away.")
    for split, base in parts if len(parts) == len(folders) and parts else [("", root)]:
        notes["files outside any class folder, ignored"] += sum(is_video(p) or is_image(p) for p in base.iterdir())
        for class_folder in _subfolders(base):
            for path in find_clips(class_folder, frame_folders, notes):
                name, within = composed(path.relative_to(root).as_posix()), path.relative_to(class_folder).parts
                label = composed(class_folder.name)
                group = f"{label}/{within[0]}" if len(within) > 1 and not split else _default_group(path)
                rows.append(Row(name, label, split, group, path))
    if not rows:
        raise InputError(f"{root} holds no videos or images in class folders, such as {root / 'cats' / '1.mp4'}.")
    return _manifest("folder", rows, notes)


def read_csv(path: Path) -> Manifest:
    """Columns path, label, and optionally split, start, end, group. Paths count from the CSV's folder."""
    rows, notes, spelling = dict[str, Row](), Counter[str](), dict[str, str]()
    lines = read_table(path, ("path", "label"))
    has_splits = any(line.text("split") for line in lines)
    for line in lines:
        given, label = line.required("path").replace("\\", "/"), composed(line.required("label"))
        if spelling.setdefault(label.casefold(), label) != label:
            raise line.error(f"the label '{label}' is also spelt '{spelling[label.casefold()]}'; use one spelling")
        if has_splits:
            line.required("split")
        file, span = path.parent / Path(given).expanduser(), Span(line.seconds("start") or 0.0, line.seconds("end"))
        if span.end is not None and span.end < span.start:
            raise line.error(f"the end, {span.end:g} s, is before the start, {span.start:g} s")
        name = composed(given if span == WHOLE else f"{given}#{span.start}-{span.end or ''}")
        found = file if file.exists() else None
        row = Row(name, label, line.split(), line.text("group") or _default_group(file), found, span)
        if span.end == span.start:
            notes["segments of zero length, skipped"] += 1
        elif name not in rows:
            rows[name] = row
        elif (rows[name].label, rows[name].split) == (row.label, row.split):
            notes["repeated rows, read once"] += 1
        else:
            raise line.error(f"'{name}' is listed again with another label or split")
    return _manifest("csv", list(rows.values()), notes)
