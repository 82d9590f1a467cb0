"""Taking in uploaded files, within the limits. They last only as long as their request."""

import asyncio
import re
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple

from starlette.datastructures import UploadFile
from starlette.requests import Request
from starlette.types import Message

from vidcl.api.given import Upload
from vidcl.data.decoding.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from vidcl.data.decoding.sniffing import HEAD_BYTES, picture_suffix
from vidcl.serve.limits import LONGEST_NAME, Limits, Refusal

NO_FILE = "Send a file's content, as the form field 'file' or as the whole body. The server opens no path or address."
UNNAMED = "upload"
_BINARY = {"type": "string", "format": "binary"}


class Received(NamedTuple):
    uploads: list[Upload]
    labels: list[str]


def described(with_labels: bool = False) -> dict[str, Any]:
    """The body for OpenAPI. FastAPI is not told of it, since it would read it all before any limit is checked."""
    fields: dict[str, Any] = {"file": _BINARY}
    if with_labels:
        fields = {"file": {"type": "array", "items": _BINARY}, "label": {"type": "array", "items": {"type": "string"}}}
    content = {"multipart/form-data": {"schema": {"type": "object", "properties": fields, "required": list(fields)}}}
    bare = {} if with_labels else {"application/octet-stream": {"schema": _BINARY}}
    return {"requestBody": {"required": True, "content": content | bare}}


class Reception:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self.waiting = 0  # requests that have been let in and not yet answered

    @asynccontextmanager
    async def receiving(self, request: Request, most_files: int = 1) -> AsyncIterator[Received]:
        """A place in the queue and the request's files, until the block ends."""
        self._check_size(int(request.headers.get("content-length", 0)))
        if self.waiting >= self._limits.queue:
            message = f"The server is busy with {self.waiting} requests, which is its limit. Try again shortly."
            raise Refusal(503, message, {"Retry-After": "1"})
        self.waiting += 1
        try:
            with tempfile.TemporaryDirectory(prefix="vidcl-upload-", ignore_cleanup_errors=True) as folder:
                yield await _read(self._limited(request), Path(folder), most_files)
        finally:
            self.waiting -= 1

    def _check_size(self, size: int) -> None:
        if size > self._limits.upload_bytes:
            raise Refusal(413, f"The upload is larger than the limit of {self._limits.upload_bytes / 1e6:g} MB.")

    def _limited(self, request: Request) -> Request:
        """A body need not state its length, so it is also counted as it comes."""
        size, silence = 0, self._limits.silence_seconds

        async def receive() -> Message:
            nonlocal size
            try:
                async with asyncio.timeout(silence):
                    message = await request.receive()
            except TimeoutError:
                raise Refusal(408, f"The upload made no progress for {silence:g} s.", {"Connection": "close"}) from None
            size += len(message.get("body", b""))
            self._check_size(size)
            return message

        return Request(request.scope, receive)


async def _read(request: Request, folder: Path, most_files: int) -> Received:
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "application/json":
        raise Refusal(415, NO_FILE)
    if kind != "multipart/form-data":  # curl calls any body a form, so the other types say nothing
        with (path := folder / "0").open("wb") as file:
            async for chunk in request.stream():
                file.write(chunk)
        if not path.stat().st_size:
            raise Refusal(400, NO_FILE)
        return Received([_named(path, UNNAMED)], [])
    async with request.form(max_files=most_files, max_fields=most_files, max_part_size=8 * LONGEST_NAME) as form:
        files = [part for part in form.getlist("file") if isinstance(part, UploadFile)]
        labels = [part for part in form.getlist("label") if isinstance(part, str)]
        if not files or len(files) + len(labels) < len(form.multi_items()):
            raise Refusal(400, f"{NO_FILE} Options such as top_k go in the query.")
        uploads = [
            await asyncio.to_thread(_copied, part.file, folder / str(number), part.filename or "")
            for number, part in enumerate(files)
        ]
    return Received(uploads, labels)


def _copied(content: BinaryIO, path: Path, name: str) -> Upload:
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
    return _named(path, name)


def _named(path: Path, given: str) -> Upload:
    """Decoding goes by the extension. Nothing else of the client's name for the file reaches the disk."""
    name = re.split(r"[/\\]", given)[-1][-LONGEST_NAME:] or UNNAMED
    suffix = PurePosixPath(name).suffix.lower()
    if suffix not in IMAGE_SUFFIXES | VIDEO_SUFFIXES:
        with path.open("rb") as file:
            suffix = picture_suffix(file.read(HEAD_BYTES))
    return Upload(path.rename(path.with_suffix(suffix)), name)
