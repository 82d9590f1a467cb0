"""What a data set is before it is decoded: one row a clip."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vidcl.data.codecs import CodedClip

# The position of a name is its number on disk: append only.
SPLITS = ("train", "val", "test")
_SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validate", "validation"), "val"
)


def split_named(name: str) -> str:
    """train, val or test; empty for any other name."""
    return _SPLIT_NAMES.get(name.strip().casefold(), "")


class Span(NamedTuple):
    """A part of a video, in seconds from its first frame."""

    start: float = 0.0
    end: float | None = None
    # The file may hold just this part already, as most copies of Kinetics do.
    maybe_cut: bool = False


WHOLE = Span()


@dataclass(frozen=True, slots=True)
class Row:
    name: str
    label: str
    split: str  # empty until a split is drawn
    group: str
    path: Path | None = None  # a video, an image or a folder of frames; None if it was not found
    span: Span = WHOLE
    pixels: np.ndarray | None = None  # an image that came out of an archive
    coded: Callable[[], CodedClip] | None = None  # reads a clip that a program gave as an array
    is_copy: bool = False  # `path` is a temporary file, with bytes that a program gave
    # The content of the clip and of its whole file, once it has been looked at. 0 if it could not be read.
    digest: int = 0
    file_digest: int = 0

    @property
    def found(self) -> bool:
        return self.path is not None or self.pixels is not None or self.coded is not None


def rows_by_file(rows: Iterable[Row]) -> dict[Path, list[Row]]:
    """A file with several segments is read once for them all."""
    by_file = defaultdict(list)
    for row in rows:
        if row.path:
            by_file[row.path].append(row)
    return by_file


@dataclass
class Manifest:
    source: str
    split_name: str
    classes: list[str]
    rows: list[Row]
    tasks: list[int] | None = None  # classes a task, where the source fixes them
    fixed_classes: int = 0  # leading classes that a class-order seed leaves in place
    notes: Counter[str] = field(default_factory=Counter)  # counts of what was skipped or adjusted, by reason

    @classmethod
    def of_rows(cls, source: str, rows: list[Row], notes: Counter[str]) -> "Manifest":
        """For data whose rows alone give its classes and its split."""
        split_name = "as given" if any(row.split for row in rows) else "none"
        return cls(source, split_name, sorted({row.label for row in rows}), rows, notes=notes)
