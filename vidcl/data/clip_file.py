"""The HDF5 clip file that holds both prepared data sets and replay memories (docs/formats.md).

A file is written once, under a temporary name, and never changed.
"""

import hashlib
import json
import weakref
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import h5py
import numpy as np

from vidcl.data.codecs import CODECS, CodedClip
from vidcl.data.manifest import SPLITS
from vidcl.data.source import CLIP_COLUMNS, ClipSource, index_row
from vidcl.errors import DamagedError, InputError, check_version
from vidcl.files import replacing

Count = TypeVar("Count", int, np.ndarray)
FORMAT, VERSION = "vidcl-clips", 1
BLOB_COLUMNS = np.dtype([("size", "<u4"), ("crc", "<u4")])
CHUNK_BYTES = 8 * 1024
BLOBS_A_READ = 1024
WRITE_BYTES = 4 * 2**20
# Headers, the first blocks of the chunk index and the unused end of the last chunk.
HEADER_BYTES = CHUNK_BYTES + 10 * 1024


def _json(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def empty_file_bytes(meta: dict[str, Any]) -> int:
    """With `clip_bytes` of each clip, an upper bound on a file's size."""
    return HEADER_BYTES + len(_json(meta))


def clip_bytes(clip: CodedClip) -> int:
    return _stored_bytes(sum(map(len, clip.blobs)), len(clip.blobs)) + len(_json([clip.name, clip.group]))


def _stored_bytes(data: Count, blobs: Count) -> Count:
    chunk_index = data // 256 + 1
    return data + chunk_index + CLIP_COLUMNS.itemsize + blobs * BLOB_COLUMNS.itemsize


def _fingerprint(*tables: np.ndarray) -> str:
    digest = hashlib.sha256()
    for table in tables:
        digest.update(table.view(np.uint8).data)
    return digest.hexdigest()


def write_clips(path: Path, clips: Iterable[CodedClip], meta: dict[str, Any]) -> None:
    """Stream `clips` into a new file at `path`."""
    rows, names, groups, blob_table = [], [], [], bytearray()
    # HDF5 writes through a Python file, so that a full disk is an OSError and never a crash.
    with (
        replacing(path) as partial,
        partial.open("w+b") as raw,
        h5py.File(raw, "w", libver=("v110", "v110"), rdcc_nbytes=0) as file,
    ):
        data = file.create_dataset("data", (0,), np.uint8, maxshape=(None,), chunks=(CHUNK_BYTES,))
        pending = bytearray()

        def flush() -> None:
            start = len(data)
            data.resize((start + len(pending),))
            data[start:] = np.frombuffer(bytes(pending), np.uint8)
            pending.clear()

        for clip in clips:
            rows.append(index_row(clip))
            names.append(clip.name)
            groups.append(clip.group)
            blob_table += np.array([(len(b), zlib.crc32(b)) for b in clip.blobs], BLOB_COLUMNS).tobytes()
            pending += b"".join(clip.blobs)
            if len(pending) >= WRITE_BYTES:
                flush()
        flush()
        tables = {
            "clips": np.array(rows, CLIP_COLUMNS),
            "blobs": np.frombuffer(blob_table, BLOB_COLUMNS),
            "text": np.frombuffer(_json({"meta": meta, "names": names, "groups": groups}), np.uint8),
        }
        for name, table in tables.items():
            file.create_dataset(name, data=table)
        file.attrs["format"], file.attrs["version"] = np.bytes_(FORMAT), VERSION
        file.attrs["fingerprint"] = np.bytes_(_fingerprint(*tables.values()))


class ClipFile(ClipSource):
    """Reads a clip file, checking its tables on opening and each blob as it is read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._handles = ExitStack()
        weakref.finalize(self, self._handles.close)  # HDF5 crashes if it closes a Python file after Python has ended
        with self._reading():
            self._file = file = self._open()
            if file.attrs.get("format") != FORMAT.encode():
                raise InputError(f"{path} is not a vidcl clip file.")
            check_version(path, int(file.attrs["version"]), VERSION)
            self.nbytes = path.stat().st_size
            self._data = self._dataset("data")
            clips, self._blobs, text = (self._dataset(name)[:] for name in ("clips", "blobs", "text"))
            self.fingerprint = _fingerprint(clips, self._blobs, text)
            if self.fingerprint.encode() != file.attrs["fingerprint"]:
                raise DamagedError(path, "its tables fail their checksum")
            content = json.loads(text.tobytes())
            self.meta: dict[str, Any] = content["meta"]
            super().__init__(clips, content["names"], content["groups"])
            counts = np.where(clips["codec"] == CODECS.index("h264"), 1, clips["frames"])
            self._first_blob = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
            self._offsets = np.concatenate([[0], np.cumsum(self._blobs["size"], dtype=np.int64)])
            if (
                (self._first_blob[-1], self._offsets[-1]) != (len(self._blobs), len(self._data))
                or (clips["codec"] >= len(CODECS)).any()
                or (clips["split"] >= len(SPLITS)).any()
            ):
                raise DamagedError(path, "its tables disagree")

    def _open(self) -> h5py.File:
        """h5py's defaults let a user's own h5py read the file too, before or after this."""
        try:
            return self._handles.enter_context(h5py.File(self.path, "r", rdcc_nbytes=0))
        except OSError:
            # HDF5 refuses a file that it cannot lock, or that is open in another mode. It reads any
            # Python file, more slowly, and the checksums still tell whether the content is whole.
            try:
                raw = self._handles.enter_context(self.path.open("rb", buffering=0))
            except OSError as error:
                raise InputError(f"{self.path} cannot be opened ({error.strerror}).") from error
            return self._handles.enter_context(h5py.File(raw, "r", rdcc_nbytes=0))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
            raise DamagedError(self.path, error) from error

    def _dataset(self, name: str) -> h5py.Dataset:
        """HDF5 lets a data set stand for other files on the machine, or for terabytes of zeros."""
        if isinstance(self._file.get(name, getlink=True), h5py.HardLink):
            dataset = self._file[name]
            inside = isinstance(dataset, h5py.Dataset) and not (dataset.external or dataset.is_virtual)
            plain = inside and dataset.id.get_create_plist().get_nfilters() == 0
            if plain and dataset.nbytes <= self.nbytes:
                return dataset
        raise DamagedError(self.path, f"'{name}' is missing, or not stored in the file itself")

    def blobs(self, row: int, which: Sequence[int] | np.ndarray | None = None) -> list[bytes]:
        first, last = self._first_blob[row : row + 2]
        if which is None:
            return self._read_run(first, last)
        return [self._read_run(first + number, first + number + 1)[0] for number in which]

    def identify_frames(self, row: int, frames: np.ndarray) -> bytes:
        """The tables suffice, so no frame is read."""
        first, last = self._first_blob[row : row + 2]
        _, _, codec, _, height, width, digest = self.index[row].item()
        blobs = self._blobs[first:last]
        shown = blobs.tobytes() + frames.astype("<i8").tobytes() if CODECS[codec] == "h264" else blobs[frames].tobytes()
        return repr((digest, codec, height, width)).encode() + shown

    def clip_sizes(self) -> np.ndarray:
        """`clip_bytes` of each clip, were it without a name and a group."""
        return _stored_bytes(np.diff(self._offsets[self._first_blob]), np.diff(self._first_blob)) + len(_json(["", ""]))

    def all_blobs(self) -> Iterator[bytes]:
        for first in range(0, len(self._blobs), BLOBS_A_READ):
            yield from self._read_run(first, min(first + BLOBS_A_READ, len(self._blobs)))

    def _read_run(self, first: int, last: int) -> list[bytes]:
        edges = self._offsets[first : last + 1].tolist()
        with self._reading():
            run = self._data[edges[0] : edges[-1]].data
        blobs = [bytes(run[a - edges[0] : b - edges[0]]) for a, b in pairwise(edges)]
        for number, (blob, crc) in enumerate(zip(blobs, self._blobs["crc"][first:last].tolist(), strict=True)):
            if zlib.crc32(blob) != crc:
                name = self.names[np.searchsorted(self._first_blob, first + number, "right") - 1]
                raise DamagedError(self.path, f"clip '{name}' fails its checksum")
        return blobs

    def verify(self) -> None:
        for row in range(len(self)):
            self.blobs(row)

    def close(self) -> None:
        self._handles.close()
