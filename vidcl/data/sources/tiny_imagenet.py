"""Tiny ImageNet in its official layout. Its test images have no labels, so results are on `val`."""

from pathlib import Path

from vidcl.data.decoding.kinds import is_image
from vidcl.data.manifest import Manifest, Row
from vidcl.data.sources.finding import require_folder, walk
from vidcl.errors import InputError
from vidcl.files import read_text


def read(root: Path) -> Manifest:
    require_folder(root)
    if (root / "tiny-imagenet-200").is_dir():
        root = root / "tiny-imagenet-200"
    classes, rows = read_text(root / "wnids.txt").split(), []
    for label in classes:
        folder = root / "train" / label
        images = [path for _, files in walk(folder) for path in files if is_image(path)] if folder.is_dir() else []
        rows += [Row(path.name, label, "train", path.name, path) for path in images]
    annotations = root / "val" / "val_annotations.txt"
    for number, line in enumerate(read_text(annotations).splitlines(), 1):
        if cells := line.split():
            if len(cells) < 2 or cells[1] not in classes:
                raise InputError(f"{annotations}, line {number}: expected an image and a class of wnids.txt.")
            path = root / "val" / "images" / Path(cells[0]).name
            rows.append(Row(cells[0], cells[1], "val", cells[0], path if path.is_file() else None))
    return Manifest("tiny_imagenet", "official", classes, rows)
