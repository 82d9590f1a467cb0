"""The forms in which a program can give clips: paths, the bytes of files, arrays, pairs and data sets."""

import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from vidcl.data.arrays import Array, Pixels, clip_of, is_pixels
from vidcl.data.clip_file import ClipFile, write_clips
from vidcl.data.codecs import CodedClip
from vidcl.data.decoding.jobs import Settings
from vidcl.data.decoding.sniffing import HEAD_BYTES, picture_suffix
from vidcl.data.manifest import Manifest, Row
from vidcl.data.origins import clip_id
from vidcl.data.sources.naming import claim_name, class_names, default_group
from vidcl.data.sources.own import read_labelled
from vidcl.data.sources.ucf101 import source_video
from vidcl.engine.state import State
from vidcl.errors import InputError

Where = str | os.PathLike[str]
FileBytes = bytes | bytearray | memoryview
Clip = Where | FileBytes | Pixels | CodedClip
Data = Where | Iterable[Any]  # a folder or a list file; or (clip, label) pairs, also as a PyTorch Dataset
_PATH = str | os.PathLike
_BATCH_DIMENSIONS = 5


@dataclass(frozen=True)
class Upload:
    """A temporary copy of a file. A model that learns it records `name`, and not where the copy lay."""

    path: Path
    name: str


@contextmanager
def scratch_folder(state: State) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(dir=state.fixtures.scratch.folder, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


def as_file(content: FileBytes, stem: Path) -> Path:
    """Write a file's bytes under a name that tells a picture from a video, as decoding needs."""
    path = stem.with_suffix(picture_suffix(bytes(content[:HEAD_BYTES])))
    path.write_bytes(content)
    return path


def each_clip(given: Clip | Iterable[Clip]) -> Iterable[Clip]:
    """One clip, or several. A list is always several, and so is a batch [B, T, C, H, W]."""
    if isinstance(given, Array) and (given.ndim == _BATCH_DIMENSIONS or not is_pixels(given)):
        return list(given)
    if isinstance(given, _PATH | FileBytes | Array | Image.Image | CodedClip):
        return [given]
    if not isinstance(given, Iterable):
        raise InputError(f"A clip is a path, the bytes of a file, or pixels, not {type(given).__name__}.")
    return given


@contextmanager
def labelled(state: State, data: Data | None, settings: Settings, frame_folders: bool | None) -> Iterator[Manifest]:
    """The data's rows. Clips that are in no file wait in the scratch folder until the block ends."""
    if data is None:
        yield Manifest("names", "none", [], [])
        return
    if isinstance(data, _PATH):
        yield read_labelled(Path(data), state.classes, frame_folders)
        return
    with scratch_folder(state) as folder, ExitStack() as stack:
        rows, notes = list[Row](), Counter[str]()
        # An item is read once: a data set may be a stream, or draw a new view each time.
        write_clips(folder / "arrays.h5", _sort_items(data, rows, replace(settings, lossless=False), folder), {})
        if not rows:
            raise InputError("The data holds no clips.")
        arrays = stack.enter_context(closing(ClipFile(folder / "arrays.h5")))
        coded = {name: partial(arrays.coded, number) for number, name in enumerate(arrays.names)}
        names = class_names((row.label for row in rows), state.classes, notes)
        rows = [replace(row, label=names[row.label], coded=coded.get(row.name)) for row in rows]
        yield Manifest.of_rows("pairs", rows, notes)


def _sort_items(data: Any, rows: list[Row], settings: Settings, folder: Path) -> Iterator[CodedClip]:
    """Add a row for each item, and yield the clips of those that are pixels."""
    taken = set[str]()
    for number, item in enumerate(_items(data)):
        try:
            clip, label, group = _fields(item, _classes(data))
            if isinstance(clip, Upload):
                group = group or source_video(Path(clip.name).stem) or default_group(clip.path)
                rows.append(Row(claim_name(clip.name, taken), label, "", group, clip.path, is_copy=True))
                continue
            name = claim_name(os.fspath(clip) if isinstance(clip, _PATH) else f"item {number}", taken)
            if isinstance(clip, _PATH | FileBytes):
                path = Path(clip) if isinstance(clip, _PATH) else as_file(clip, folder / str(number))
                group = group or default_group(path)
                rows.append(Row(name, label, "", group, path, is_copy=not isinstance(clip, _PATH)))
            else:
                coded = clip_of(clip, settings)
                rows.append(Row(name, label, "", group or clip_id(coded.digest), digest=coded.digest))
                yield replace(coded, name=name)
        except InputError as error:
            raise InputError(f"Item {number} of the data: {error}") from error


def _items(data: Any) -> Iterable[Any]:
    if isinstance(data, Mapping):
        return data.items()
    if isinstance(data, Iterable):
        return data
    if hasattr(data, "__len__") and hasattr(data, "__getitem__"):  # a Dataset need not end in an IndexError
        return (data[number] for number in range(len(data)))
    raise InputError(f"Data is a folder, a list file, (clip, label) pairs or a Dataset, not {type(data).__name__}.")


def _classes(data: Any) -> list[str] | None:
    """The names behind a torchvision data set's numbers, also through a Subset."""
    return getattr(data, "classes", None) or (_classes(data.dataset) if hasattr(data, "dataset") else None)


def _fields(item: Any, classes: list[str] | None) -> tuple[Any, str, str]:
    """An item's clip, label and group."""
    if isinstance(item, Mapping) and "label" in item:  # as pytorchvideo and Hugging Face have them
        clip = next((item[key] for key in ("video", "image", "clip", "path") if key in item), None)
        item = clip, item["label"], item.get("group", "")
    if not isinstance(item, tuple | list) or len(item) not in (2, 3):
        raise InputError("It must be (clip, label) or (clip, label, group).")
    if len(item) == 3 and getattr(item[1], "ndim", 0) == 2:  # torchvision's video sets give (video, audio, label)
        item = item[0], item[2]
    clip, label, group = (*item, "")[:3]
    return clip, _label(label, classes), "" if group is None else str(_plain(group))


def _plain(value: Any) -> Any:
    return value.item() if getattr(value, "shape", None) == () else value


def _label(label: Any, classes: list[str] | None) -> str:
    label = _plain(label)
    if isinstance(label, int) and classes:
        if not 0 <= label < len(classes):
            raise InputError(f"Its label is {label}, and the data set has {len(classes)} classes.")
        label = classes[label]
    if not isinstance(label, str | int) or not str(label).strip():
        raise InputError(f"Its label must be a name or a whole number, not {label!r}.")
    return str(label)
