"""A cache of bytes on disk, with a file for each entry (docs/encoders.md).

An entry is written under a name of its own and then renamed, so any number of processes can fill one cache without
a lock, on any file system. A checksum turns what a crash has left half written into a miss.
"""

import hashlib
import os
import re
import uuid
import zlib
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import ByteSize, TypeAdapter, ValidationError

from vidcl.data.origins import clip_id
from vidcl.errors import InputError
from vidcl.progress import say

FOLDER_VARIABLE, SIZE_VARIABLE = "VIDCL_CACHE", "VIDCL_CACHE_SIZE"
DEFAULT_SIZE = "20GB"
VERSION_FOLDER = "features-2"
TRIMS_A_FILL = 16  # the cache is measured each time that this share of its limit has been written
_ENTRY = re.compile(r"[0-9a-f]{32}(\.[0-9a-f]{32})?")  # the second part marks one that is being written
_CHECKSUM_BYTES = 4


def cache_key(digest: int, details: bytes) -> str:
    """It starts with the clip's id, so that all entries of a clip can be found and erased."""
    return clip_id(digest) + hashlib.sha256(details).hexdigest()[:16]


def _checksum(key: str, content: bytes) -> bytes:
    return zlib.crc32(content, zlib.crc32(key.encode())).to_bytes(_CHECKSUM_BYTES)


class DiskCache:
    """Keys are 32 hexadecimal digits. Past `limit` bytes, the entries that were used longest ago are deleted."""

    def __init__(self, folder: Path, limit: int) -> None:
        self.folder, self.limit = folder / VERSION_FOLDER, limit
        self._room = 0  # what may be written before the next trim
        self._writable = True

    @classmethod
    def from_environment(cls) -> "DiskCache":
        """The place and size are the machine's business, so no config or model can set them."""
        size = os.environ.get(SIZE_VARIABLE) or DEFAULT_SIZE
        try:
            limit = int(TypeAdapter(ByteSize).validate_python(size))
        except ValidationError:
            raise InputError(f"{SIZE_VARIABLE} must be a size such as 20GB, or 0 for no cache, not '{size}'.") from None
        return cls(Path(os.environ.get(FOLDER_VARIABLE) or user_cache_path("vidcl")).expanduser().absolute(), limit)

    def get(self, key: str) -> bytes | None:
        if not self.limit:
            return None
        path = self._path(key)
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        with suppress(OSError):
            os.utime(path)
        content = stored[_CHECKSUM_BYTES:]
        return content if stored[:_CHECKSUM_BYTES] == _checksum(key, content) else None

    def put(self, key: str, content: bytes) -> None:
        share = self.limit // TRIMS_A_FILL
        size = len(content) + _CHECKSUM_BYTES
        if size > share or not self._writable:
            return
        if size > self._room:
            self._trim(self.limit - share)
            self._room = share
        self._room -= size
        path = self._path(key)
        partial = path.with_suffix(f".{uuid.uuid4().hex}")
        try:
            # Features say much about the clips, so by default no other user may read them.
            self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(_checksum(key, content) + content)
            partial.replace(path)
        except FileNotFoundError:
            pass  # another process has just cleared the cache
        except OSError as error:
            self._writable = False
            with suppress(OSError):
                partial.unlink()
            say(f"Going on without adding to the feature cache ({error}). {FOLDER_VARIABLE} chooses its folder.")

    def usage(self) -> tuple[int, int]:
        """The number of entries, and their bytes."""
        entries = self._entries()
        return len(entries), sum(size for _, size, _ in entries)

    def clear(self) -> None:
        for _, _, path in self._entries():
            path.unlink(missing_ok=True)

    def erase(self, digests: Iterable[int]) -> None:
        """Delete every entry of these clips, whichever encoder made it."""
        ids = set(map(clip_id, digests))
        for folder in {self._path(own).parent for own in ids}:
            for path in folder.glob("*"):
                if path.name[:16] in ids:
                    path.unlink(missing_ok=True)

    def _path(self, key: str) -> Path:
        return self.folder / key[:2] / key

    def _entries(self) -> list[tuple[float, int, Path]]:
        """When each entry was last used, its size and its path. Other files in the folder are left alone."""
        entries = []
        for path in self.folder.glob("??/*"):
            if _ENTRY.fullmatch(path.name):
                with suppress(OSError):
                    status = path.stat()
                    entries.append((status.st_mtime, status.st_size, path))
        return entries

    def _trim(self, size: int) -> None:
        total = 0
        for _, entry_size, path in sorted(self._entries(), reverse=True):
            total += entry_size
            if total > size:
                with suppress(OSError):
                    path.unlink()
