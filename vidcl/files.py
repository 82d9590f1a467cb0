"""Writing files so that a kill, a full disk or a second writer never damages what was there."""

import errno
import hashlib
import json
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vidcl.errors import DamagedError, InputError, check_version
from vidcl.leases import check_held, leased

LOCK_NAME, LEASE_NAME = ".lock", ".lease"
# How file systems say that they have no `flock`. 524 is Linux's ENOTSUPP, which Python has no name for.
NO_FLOCK = {errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, 524}
PARTIAL_SUFFIX = ".partial"
MAX_TEXT_BYTES = 512 * 2**20


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path that takes the place of `path` once it is wholly on disk."""
    partial = path.with_name(path.name + PARTIAL_SUFFIX)
    remove(partial)
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        check_held(path)
        partial.replace(path)
        _flush_folder(path.parent)
    finally:
        remove(partial)


def remove(path: Path) -> None:
    """Delete a file if it is there, unless its folder has passed to another writer, who may need it."""
    check_held(path)
    path.unlink(missing_ok=True)


def _flush_folder(folder: Path) -> None:
    """Without this, a power cut could keep a later rename or deletion and lose an earlier one."""
    with suppress(OSError):  # Windows and some network file systems cannot
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_bytes(path: Path, data: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="replace"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1) + "\n")


def link_or_copy(source: Path, target: Path) -> None:
    # A hard link to a read-only file, as git-annex and DVC keep them, could not be opened to flush it.
    if source.stat().st_mode & stat.S_IWUSR:
        with suppress(OSError):  # another file system, or one without hard links
            os.link(source.resolve(), target)  # Linux would otherwise link to a symbolic link, not to its file
            return
    shutil.copyfile(source, target)


def read_text(path: Path) -> str:
    """Read a file that a user typed or saved."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_TEXT_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MB for a text file.")
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it again with the UTF-8 encoding.") from error


def check_stored_file(path: Path, max_bytes: int) -> None:
    """Refuse what could be read for ever. A stored file may be a link, and a stranger's link can lead anywhere."""
    if path.is_symlink() and not path.exists():
        raise InputError(f"{path} is a link to {path.readlink()}, which is missing. Fetch or restore that file.")
    if not path.exists():
        raise DamagedError(path.parent, f"{path.name} is missing")
    if not path.is_file():
        raise DamagedError(path, "it is not a regular file")
    size = path.stat().st_size
    if size == 0:  # the kernel's endless streams pass for empty files too
        raise DamagedError(path, "it is empty")
    if size > max_bytes:
        raise InputError(f"{path} is larger than the limit of {max_bytes >> 20:,} MB.")


def read_format(path: Path, name: str, version: int) -> dict[str, Any]:
    """Read a JSON file that vidcl wrote in the format `name`, at `version` or an earlier one."""
    check_stored_file(path, MAX_TEXT_BYTES)
    try:
        value = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise DamagedError(path, error) from error
    if not isinstance(value, dict) or value.get("format") != name:
        raise DamagedError(path, f"it is not in the format {name}")
    check_version(path, value.get("version"), version)
    return value


def file_hash(path: Path) -> str:
    """A file that is as it was when this process last read it is not read again."""
    status = path.stat()
    return _file_hash(path.absolute(), (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=1024)
def _file_hash(path: Path, version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def json_hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def foreign_entries(folder: Path) -> list[str]:
    """Names in `folder` other than hidden files and interrupted writes."""
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    return sorted(name for name in names if not name.startswith(".") and not name.endswith(PARTIAL_SUFFIX))


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Make `folder` and hold its lock, which is free again however the process ends."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, and a folder is needed there.")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        try:
            _lock(folder, stack)
        except Timeout:
            raise InputError(f"Another vidcl process is writing to {folder}. Wait for it to end.") from None
        yield


def _lock(folder: Path, stack: ExitStack) -> None:
    # filelock's own fallback is a file that outlives a job killed on another host.
    lock = FileLock(_lock_file(folder, LOCK_NAME), timeout=0, is_singleton=True, fallback_to_soft=False)
    try:
        stack.enter_context(lock)
    except OSError as error:
        if error.errno not in NO_FLOCK:
            raise
        stack.enter_context(leased(_lock_file(folder, LEASE_NAME)))


def _lock_file(folder: Path, name: str) -> Path:
    """In a folder of links this name is a link too. Following it would lead outside, and removing it could race."""
    while (folder / name).is_symlink():
        name += "_"
    return (folder / name).absolute()
