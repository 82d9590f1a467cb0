"""The files of a model folder (docs/formats.md).

`model.json` names every other file, with its SHA-256. Files are named after their content and never
change, so an update adds its files and then replaces `model.json`: it lands whole or not at all.
The records of the last few steps stay, for undoing.

Any file may be a link. Its target is used only if it has the recorded SHA-256, and is never written to.
"""

import hashlib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from vidcl.errors import DamagedError, InputError
from vidcl.files import (
    PARTIAL_SUFFIX,
    check_stored_file,
    file_hash,
    foreign_entries,
    json_hash,
    link_or_copy,
    read_format,
    remove,
    replacing,
    sole_writer,
    write_json,
)

MANIFEST = "model.json"
FORMAT, VERSION = "vidcl-model", 3
HISTORY = 10  # steps that can be undone
PICTURES, SHARD, WORKINGS = "pictures", "shard", "workings"
MAX_FILE_BYTES = 2**40
_FILE_NAME = re.compile(
    r"(backbone|encoder|tail|blueprint|state|memory|pictures|shard|workings)-[0-9a-f]{16}\.(safetensors|h5)"
)
Record = dict[str, Any]


def is_model(folder: Path) -> bool:
    return os.path.lexists(folder / MANIFEST)


def read_manifest(folder: Path) -> dict[str, Any]:
    if not is_model(folder):
        hint = f" The run's model is {folder / 'model'}." if is_model(folder / "model") else ""
        raise InputError(f"{folder} is not a vidcl model: it has no {MANIFEST}.{hint}")
    path = folder / MANIFEST
    manifest = read_format(path, FORMAT, VERSION)
    earlier = manifest.get("history" if manifest["version"] > 2 else "previous")
    if manifest.get("checksum") != json_hash([manifest.get("current"), earlier]):
        raise DamagedError(path, "it fails its checksum")
    return manifest if manifest["version"] > 2 else manifest | {"history": [earlier] if earlier else []}


def checked_file(folder: Path, entry: Mapping[str, str]) -> Path:
    path = folder / entry["name"]
    if not _FILE_NAME.fullmatch(entry["name"]):
        raise DamagedError(folder / MANIFEST, f"'{entry['name']}' is not a file of this folder")
    check_stored_file(path, MAX_FILE_BYTES)
    if file_hash(path) != entry["sha256"]:
        raise DamagedError(path, "it fails its checksum")
    return path


def check_writable(folder: Path) -> None:
    others = [name for name in foreign_entries(folder) if not _FILE_NAME.fullmatch(name)]
    if others and not is_model(folder):
        raise InputError(f"{folder} is not a model and holds other files, such as '{others[0]}'.")


def reuse_file(folder: Path, entry: Mapping[str, str], others: Iterable[Path] = ()) -> bool:
    """Whether `folder` has the file already, or could take it from one of the `others`, by a hard link if possible."""
    for place in (folder, *others):
        path = place / entry["name"]
        # A link gives way to a file, so that what is saved does not depend on another folder.
        with suppress(OSError):  # another run may belong to another user, or be deleted at any moment
            if not path.is_symlink() and path.is_file() and file_hash(path) == entry["sha256"]:
                if place != folder:
                    with replacing(folder / entry["name"]) as partial:
                        link_or_copy(path, partial)
                return True
    return False


def _hash_of(pieces: Sequence[memoryview]) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def add_file(
    folder: Path, role: str, content: Sequence[memoryview] | Path, others: Iterable[Path] = ()
) -> dict[str, str]:
    """Put the pieces of a file of tensors, or a copy of a clip file, into the folder unless `reuse_file` can."""
    digest = file_hash(content) if isinstance(content, Path) else _hash_of(content)
    entry = {"name": f"{role}-{digest[:16]}{'.h5' if isinstance(content, Path) else '.safetensors'}", "sha256": digest}
    if not reuse_file(folder, entry, others):
        with replacing(folder / entry["name"]) as partial:
            if isinstance(content, Path):
                link_or_copy(content, partial)
            else:
                with partial.open("wb") as file:
                    file.writelines(content)
    return entry


def commit(folder: Path, current: Record, history: Sequence[Record] = ()) -> None:
    """Switch the folder to `current`. `history` has the records before it, the latest first."""
    kept = [record for record in history[:HISTORY] if record.get("erasures", 0) == current.get("erasures", 0)]
    # Workings are large and only save time, so an undone model makes them again.
    kept = [record | {"files": {k: v for k, v in record["files"].items() if k != WORKINGS}} for record in kept]
    manifest = {"format": FORMAT, "version": VERSION, "current": current, "history": kept}
    write_json(folder / MANIFEST, manifest | {"checksum": json_hash([current, kept])})
    sweep(folder)


def sweep(folder: Path) -> None:
    """Delete the files that no record names. The caller holds the folder's lock."""
    manifest = read_manifest(folder)
    records = manifest["current"], *manifest["history"]
    named = {entry["name"] for record in records for entry in record["files"].values()}
    for path in folder.iterdir():
        if _FILE_NAME.fullmatch(path.name.removesuffix(PARTIAL_SUFFIX)) and path.name not in named:
            with suppress(OSError):  # on Windows, a reader may still have it open
                remove(path)
    remove(folder / (MANIFEST + PARTIAL_SUFFIX))


def undo(folder: Path, steps: int = 1) -> Record:
    """Switch back to the record of so many steps ago, and return it."""
    if steps < 1:
        raise InputError("The number of steps to undo must be at least 1.")
    read_manifest(folder)  # before locking, which would make a mistyped folder
    with sole_writer(folder):
        history = read_manifest(folder)["history"]
        if len(history) < steps:
            has = f"can undo only {len(history)} of its updates" if history else "has no update to undo"
            raise InputError(
                f"{folder} {has}. The last {HISTORY} can be undone, but not the first, and none up to a `forget`."
            )
        earlier, *rest = history[steps - 1 :]
        for entry in earlier["files"].values():
            checked_file(folder, entry)
        commit(folder, earlier, rest)
    return earlier
