"""Fetching a data set's official archive."""

import hashlib
import urllib.request
from http.client import HTTPException
from pathlib import Path

from vidcl.errors import InputError
from vidcl.files import replacing
from vidcl.progress import tracking


def download(url: str, md5: str, folder: Path) -> Path:
    path = folder / url.rpartition("/")[2]
    if path.is_file():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    digest = hashlib.md5(usedforsecurity=False)
    with replacing(path) as partial, partial.open("wb") as file:
        try:
            with (
                urllib.request.urlopen(url, timeout=30) as response,
                tracking(f"Downloading {path.name}", int(response.headers.get("Content-Length", 0))) as advance,
            ):
                while block := response.read(2**20):
                    digest.update(block)
                    advance(file.write(block))
        except (OSError, HTTPException) as error:
            raise InputError(f"Could not download {url} ({error}). Fetch it elsewhere, and pass --archive.") from error
        if digest.hexdigest() != md5:
            raise InputError(f"The download of {url} fails its checksum. Try again, or pass --archive.")
    return path
