"""Finding the local files that an export names. It names them as its server knew them; nothing is fetched."""

import base64
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import TypeVar
from urllib.parse import unquote

from vidcl.data.decoding.kinds import is_image, is_video
from vidcl.data.sources.finding import composed, listed_stem, walk
from vidcl.data.sources.searching import is_media

T = TypeVar("T")
_SERVER = re.compile(r"^[a-z][a-z0-9+.-]+://[^/]*/?", re.IGNORECASE)
_LOCAL_FILES = re.compile(r"data/local-files/?\?d=(.*)")
_STORAGE_PROXY = re.compile(r"[?&]fileuri=([^&#]+)")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def path_in(address: str) -> str:
    """The path in an address, without the server, or a query, which may hold a secret."""
    address = address.strip()
    if proxied := _STORAGE_PROXY.search(address):
        address = unquote(proxied[1])
        with suppress(ValueError):  # some versions leave it as it is
            address = base64.b64decode(address, altchars=b"-_", validate=True).decode()
    if local := _LOCAL_FILES.search(address):
        address = unquote(local[1])
    elif address.lower().startswith(("http://", "https://", "file://", "/data/upload/")):
        address = unquote(re.split("[?#]", _SERVER.sub("", address))[0])
    return composed(_SERVER.sub("", address).replace("\\", "/"))


def _as_uploaded(name: str) -> str:
    """Label Studio stores `my clip (2).mp4` as `my_clip_2.mp4`, after a random prefix."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


class _MediaIndex:
    """The videos and images under a folder, by the names that an export may give them."""

    def __init__(self, folder: Path) -> None:
        self._by_name, self._by_upload, self._by_stem = (defaultdict[str, list[Path]](list) for _ in range(3))
        for _, files in walk(folder, unreadable=[]):
            for file in filter(is_media, files):
                name = composed(file.name)
                self._by_name[name.casefold()].append(file)
                self._by_upload[_as_uploaded(name).casefold()].append(file)
                if is_video(file):
                    self._by_stem[listed_stem(name).casefold()].append(file)

    def named(self, path: str) -> list[Path]:
        name = PurePosixPath(path).name.casefold()
        original = _UPLOAD_PREFIX.sub("", name) if "upload" in PurePosixPath(path).parts else name
        uploaded = self._by_upload[original] if original != name else []
        # A video is often converted to MP4 so that a browser can play it.
        converted = [] if is_image(Path(name)) else self._by_stem[listed_stem(original)]
        return self._by_name[name] or self._by_name[unquote(name)] or uploaded or converted


def _agreement(path: str, file: Path) -> tuple[int, bool]:
    """How many of the folders above them have the same names, and whether their own names are the very same."""
    listed, local = PurePosixPath(path).parts, [composed(part) for part in file.absolute().parts]
    folders = zip(reversed(listed[:-1]), reversed(local[:-1]), strict=False)
    same = [ours.casefold() == theirs.casefold() for ours, theirs in folders]
    return [*same, False].index(False), listed[-1] == local[-1]


def match_files(folder: Path, paths: Iterable[str], notes: Counter[str]) -> dict[str, Path]:
    """The file that each path means, as far as that is certain.

    Give the paths of unlabelled files too: they keep a namesake from being taken for a labelled one.
    """
    listed = {path: folder / path for path in paths if PurePosixPath(path).name}
    # Path.is_file would raise for a name that is too long.
    exact = {path: file for path, file in listed.items() if is_media(file) and os.path.isfile(file)}  # noqa: PTH113
    if len(exact) == len(listed):
        return exact
    index, folder_names = _MediaIndex(folder), {PurePosixPath(path).parent.name for path in listed} - {""}
    taken, claims, unsure = set(exact.values()), defaultdict[Path, list[str]](list), list[str]()
    for path in sorted(listed.keys() - exact.keys()):
        # Where the export knows a folder `dogs`, the 1.mp4 in it does not stand in for cats/1.mp4.
        own = PurePosixPath(path).parent.name
        files = [file for file in index.named(path) if file.parent.name == own or file.parent.name not in folder_names]
        best = _best({file: _agreement(path, file) for file in files if file not in taken})
        if len(best) == 1:
            claims[best[0]].append(path)
        elif best:
            unsure.append(path)
    for file, claimants in claims.items():
        best_paths = _best({path: _agreement(path, file) for path in claimants})
        if len(best_paths) == 1:
            exact[best_paths[0]] = file
        else:
            unsure += best_paths
    if unsure:
        notes[f"files that cannot be told from others of the same name, left out, such as {unsure[0]}"] = len(unsure)
    return exact


def _best(agreements: dict[T, tuple[int, bool]]) -> list[T]:
    most = max(agreements.values(), default=None)
    return [candidate for candidate, agreement in agreements.items() if agreement == most]
