"""Something-Something v2, from its official JSON files."""

import json
from pathlib import Path
from typing import Any

from vidcl.data.manifest import Manifest, Row
from vidcl.data.sources.finding import VideoIndex, require_folder
from vidcl.errors import InputError
from vidcl.files import read_text

_OLD_PREFIX = "something-something-v2-"  # of the files' names in the first release
_LISTS = {"train": "train.json", "val": "validation.json"}  # test.json has no labels


def read(videos: Path, annotations: Path) -> Manifest:
    require_folder(annotations)
    classes = _read_classes(_find(annotations, "labels.json"))
    listed = [
        (split, *clip) for split, name in _LISTS.items() for clip in _read_clips(_find(annotations, name), classes)
    ]
    index, rows = VideoIndex(videos), dict[str, Row]()
    manifest = Manifest("ssv2", "official", classes, [])
    for split, name, label in listed:
        if name not in rows:
            rows[name] = Row(name, label, split, name, index.find(name))
        elif (rows[name].split, rows[name].label) == (split, label):
            manifest.notes["clips listed again, read once"] += 1
        else:
            raise InputError(f"{annotations} lists the video {name} twice, in different splits or classes.")
    manifest.rows += rows.values()
    return manifest


def _find(folder: Path, name: str) -> Path:
    """The official archive unpacks to a folder named `labels`."""
    for path in (place / file for place in (folder, folder / "labels") for file in (name, _OLD_PREFIX + name)):
        if path.is_file():
            return path
    raise InputError(
        f"{folder} has no {name}. It should hold the official labels.json, train.json and validation.json."
    )


def _load(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON ({error}).") from error


def _class_name(template: str) -> str:
    """The lists write `Moving [something] up` for the class that labels.json calls `Moving something up`."""
    return template.replace("[", "").replace("]", "").strip()


def _read_classes(path: Path) -> list[str]:
    """In the order of their official numbers, which published class orders refer to."""
    try:
        numbered = sorted((int(number), _class_name(template)) for template, number in _load(path).items())
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path} should map each class's name to its number ({error}).") from error
    return list(dict.fromkeys(name for _, name in numbered))


def _read_clips(path: Path, classes: list[str]) -> list[tuple[str, str]]:
    try:
        clips = [(str(entry["id"]), _class_name(entry["template"])) for entry in _load(path)]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} should be a list of entries with an `id` and a `template` ({error!r}).") from error
    if not clips:
        raise InputError(f"{path} lists no video.")
    if unknown := {label for _, label in clips} - set(classes):
        raise InputError(f"{path} has the template '{min(unknown)[:80]}', which labels.json lacks.")
    return clips
