"""HMDB51, with its official split files."""

import re
from pathlib import Path

from vidcl.data.manifest import Manifest, Row
from vidcl.data.sources.finding import VideoIndex, listed_stem, require_folder
from vidcl.errors import InputError
from vidcl.files import read_text

_LINE = re.compile(r"(.+?)\s+([012])")
_PARTS = {"1": "train", "2": "test"}
_TAGS = 6  # a name ends in body part, camera motion, people, viewpoint, quality and clip number


def read(videos: Path, splits: Path, split: int = 1) -> Manifest:
    require_folder(splits)
    ending = f"_test_split{split}.txt"
    lists = {p.name.removesuffix(ending): p for p in sorted(splits.rglob(f"*{ending}")) if p.name[0] != "."}
    if not lists:
        raise InputError(f"{splits} holds no files named <class>{ending}.")
    index, manifest = VideoIndex(videos), Manifest("hmdb51", f"official split {split}", sorted(lists), [])
    for label, path in lists.items():
        for number, line in enumerate(read_text(path).splitlines(), 1):
            match = _LINE.fullmatch(line.strip())
            if match and match[2] in _PARTS:
                stem = listed_stem(match[1])
                group = stem.rsplit("_", _TAGS)[0]
                manifest.rows.append(
                    Row(f"{label}/{stem}", label, _PARTS[match[2]], group, index.find(stem, label=label))
                )
            elif match:
                manifest.notes["clips that this split does not use"] += 1
            elif line.strip():
                raise InputError(f"{path}, line {number}: expected a file name and 0, 1 or 2, not '{line[:80]}'.")
    return manifest
