"""CIFAR-10, CIFAR-100 and CIFAR-110, from the official archives (Python or binary version)."""

import tarfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from vidcl.data.manifest import Manifest, Row
from vidcl.data.sources.downloads import download
from vidcl.data.sources.pickles import MAX_BYTES, load_plain
from vidcl.errors import InputError

_IMAGE_BYTES = 3 * 32 * 32


@dataclass(frozen=True)
class Layout:
    url: str
    md5: str
    batches: dict[str, str]  # file, without the binary version's ".bin" -> split
    meta: tuple[str, str]  # the file of class names in the Python version, and in the binary version
    prefix: str  # of the keys "labels" and "label_names"
    label_bytes: int


LAYOUTS = {
    "cifar10": Layout(
        "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
        "c58f30108f718f92721af3b95e74349a",
        {f"data_batch_{number}": "train" for number in range(1, 6)} | {"test_batch": "test"},
        ("batches.meta", "batches.meta.txt"),
        "",
        1,
    ),
    "cifar100": Layout(
        "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz",
        "eb9058c3a382ffc7106e4002c42a8d85",
        {"train": "train", "test": "test"},
        ("meta", "fine_label_names.txt"),
        "fine_",
        2,
    ),
}


class _Array:
    """Stands in for NumPy's classes while unpickling, and keeps only the bytes."""

    def __init__(self, *arguments: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state


_STAND_INS: dict[str, Any] = dict.fromkeys(
    ("numpy.core.multiarray._reconstruct", "numpy._core.multiarray._reconstruct", "numpy.ndarray", "numpy.dtype"),
    _Array,
) | {"_codecs.encode": lambda text, encoding: text}


def _read_files(archive: Path, layout: Layout) -> dict[str, bytes]:
    """The data files of an archive, or of the folder that it unpacks to."""
    wanted = {*layout.batches, *(f"{name}.bin" for name in layout.batches), *layout.meta}
    if archive.is_dir():
        return {path.name: path.read_bytes() for path in archive.rglob("*") if path.name in wanted and path.is_file()}
    files = {}
    with tarfile.open(archive) as tar:
        for member in tar:
            name = PurePosixPath(member.name).name
            if name in wanted and member.isfile() and (file := tar.extractfile(member)):
                files[name] = file.read(MAX_BYTES + 1)
    return files


def _read_set(name: str, archive: Path) -> tuple[list[str], list[Row]]:
    layout, rows = LAYOUTS[name], []
    try:
        files = _read_files(archive, layout)
        if binary := layout.meta[1] in files:
            classes = files[layout.meta[1]].decode().split()
        else:
            classes = list(load_plain(files[layout.meta[0]], archive)[f"{layout.prefix}label_names"])
        for batch, split in layout.batches.items():
            if binary:
                table = np.frombuffer(files[f"{batch}.bin"], np.uint8).reshape(-1, layout.label_bytes + _IMAGE_BYTES)
                labels, pixels = table[:, layout.label_bytes - 1].tolist(), table[:, layout.label_bytes :]
            else:
                content = load_plain(files[batch], archive, _STAND_INS)
                labels, data = content[f"{layout.prefix}labels"], content["data"].state[-1]
                pixels = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, np.uint8)
            images = pixels.reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            for number, (label, image) in enumerate(zip(labels, images, strict=True)):
                key = f"{name}/{batch}/{number}"
                rows.append(Row(key, classes[label], split, key, pixels=image))
    except (
        KeyError,
        TypeError,
        ValueError,
        IndexError,
        AttributeError,
        EOFError,
        tarfile.TarError,
        zlib.error,
    ) as error:
        raise InputError(f"{archive} is not a whole, official {name} archive ({error!r}).") from error
    return classes, rows


def read(name: str, archives: Sequence[Path], downloads: Path) -> Manifest:
    """CIFAR-110 is CIFAR-10 as a first task, then CIFAR-100 in ten; give its archives in that order."""
    parts = ["cifar10", "cifar100"] if name == "cifar110" else [name]
    if archives and len(archives) != len(parts):
        raise InputError(f"{name} takes --archive for each of: {', '.join(parts)}.")
    archives = archives or [download(LAYOUTS[part].url, LAYOUTS[part].md5, downloads) for part in parts]
    sets = [_read_set(part, archive) for part, archive in zip(parts, archives, strict=True)]
    manifest = Manifest(
        name, "official", [c for names, _ in sets for c in names], [r for _, rows in sets for r in rows]
    )
    if name == "cifar110":
        manifest.fixed_classes = len(sets[0][0])
    return manifest
