"""Where a model's clips came from, so that users can find, mend and remove them when the files are gone."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vidcl.data.manifest import WHOLE, Row


def full_path(path: str | os.PathLike[str]) -> str:
    """Links are not followed: those of git-annex and DVC lead to names that mean nothing to people."""
    return os.path.abspath(path)  # noqa: PTH100


class Origin(NamedTuple):
    """All of it is empty for a clip that was learnt before models recorded it."""

    name: str = ""  # as the data listed it
    group: str = ""
    path: str = ""  # absolute. Empty for a clip that came from a store or from memory.
    start: float | None = None  # seconds, for a segment
    end: float | None = None
    file_digest: int = 0  # the content of the whole file, which its segments share

    @classmethod
    def of(cls, row: Row) -> "Origin":
        start, end = (None, None) if row.span == WHOLE else row.span[:2]
        path = full_path(row.path) if row.path and not row.is_copy else ""
        return cls(row.name, row.group, path, start, end, row.file_digest)


Origins = dict[int, Origin]  # by the clip's digest


@dataclass(frozen=True)
class LearntClip:
    """A clip that a model holds. `id` comes from its content, and names it in `forget` and `relabel`."""

    id: str
    label: str | None  # None for an unlabelled clip
    name: str
    path: str  # where its file was. For a clip that had none, its name or else its id.
    start: float | None
    end: float | None
    group: str

    @classmethod
    def of(cls, digest: int, label: str | None, origins: Mapping[int, Origin]) -> "LearntClip":
        name, group, path, start, end, _ = origins.get(digest, Origin())
        return cls(clip_id(digest), label, name, path or name or clip_id(digest), start, end, group)

    @property
    def place(self) -> str:
        return place(self.path, self.start, self.end)


def place(path: str, start: float | None, end: float | None) -> str:
    """A file, or a part of one, as text for people."""
    return path if start is None else f"{path} {start:.1f}-{'' if end is None else f'{end:.1f}'} s"


def clip_id(digest: int) -> str:
    return f"{digest:016x}"


def pack(origins: Origins, digests: np.ndarray) -> np.ndarray:
    """The origins of these clips, in their order, as the bytes of a JSON list."""
    return np.frombuffer(bytearray(json.dumps([origins.get(digest) for digest in digests.tolist()]).encode()), np.uint8)


def unpack(text: np.ndarray, digests: np.ndarray) -> Origins:
    pairs = zip(digests.tolist(), json.loads(text.tobytes()), strict=True)
    return {digest: Origin(*fields) for digest, fields in pairs if fields}
