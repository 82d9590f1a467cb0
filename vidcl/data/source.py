"""Anything that holds coded clips, and the form of it that lives in RAM."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from vidcl.data import codecs
from vidcl.data.codecs import CODECS, CodedClip
from vidcl.data.manifest import SPLITS

CLIP_COLUMNS = np.dtype(
    [
        ("label", "<i4"),
        ("split", "u1"),
        ("codec", "u1"),
        ("frames", "<i4"),
        ("height", "<i4"),
        ("width", "<i4"),
        ("digest", "<u8"),
    ]
)


def index_row(clip: CodedClip) -> tuple[int, ...]:
    split, codec = SPLITS.index(clip.split), CODECS.index(clip.codec)
    return clip.label, split, codec, clip.frames, clip.height, clip.width, clip.digest


class ClipSource(ABC):
    def __init__(self, index: np.ndarray, names: list[str], groups: list[str]) -> None:
        self.index, self.names, self.groups = index, names, groups

    def __len__(self) -> int:
        return len(self.index)

    def __deepcopy__(self, memo: dict[int, object]) -> "ClipSource":
        """A source never changes, so copies of a model share it."""
        return self

    @abstractmethod
    def blobs(self, row: int, which: Sequence[int] | np.ndarray | None = None) -> list[bytes]:
        """The given blobs of one clip, or all of them."""

    def identify_frames(self, row: int, frames: np.ndarray) -> bytes | None:
        """Bytes that change whenever the pixels of these frames would. None keeps the clip out of the cache."""
        return None

    def all_blobs(self) -> Iterator[bytes]:
        return (blob for row in range(len(self)) for blob in self.blobs(row))

    def coded(self, row: int) -> CodedClip:
        label, split, codec, frames, height, width, digest = self.index[row].item()
        name, group = self.names[row], self.groups[row]
        return CodedClip(
            CODECS[codec], self.blobs(row), frames, height, width, name, group, label, SPLITS[split], digest
        )

    def decode(self, row: int, wanted: np.ndarray) -> np.ndarray:
        """uint8 RGB [len(wanted), H, W, 3]. Only the wanted frames are read, unless the clip is one stream."""
        _, _, codec, _, height, width, _ = self.index[row].item()
        if CODECS[codec] == "h264":
            return codecs.decode_stream(self.blobs(row)[0], wanted, height, width)
        return codecs.decode_frames(self.blobs(row, wanted), CODECS[codec], height, width)


class ClipList(ClipSource):
    def __init__(self, clips: Sequence[CodedClip]) -> None:
        index = np.array([index_row(clip) for clip in clips], CLIP_COLUMNS)
        super().__init__(index, [clip.name for clip in clips], [clip.group for clip in clips])
        self._clips = clips

    def blobs(self, row: int, which: Sequence[int] | np.ndarray | None = None) -> list[bytes]:
        blobs = self._clips[row].blobs
        return list(blobs) if which is None else [blobs[number] for number in which]


class CachedClipList(ClipList):
    """Clips that were decoded from files, and whose features may be cached."""

    def identify_frames(self, row: int, frames: np.ndarray) -> bytes:
        clip = self._clips[row]
        # The digest names the file. Two frames are enough to show a change in how it is decoded.
        checks = [zlib.crc32(clip.blobs[frame]) for frame in frames[[0, -1]]]
        return repr((clip.digest, clip.codec, clip.frames, clip.height, clip.width, frames.tolist(), checks)).encode()
