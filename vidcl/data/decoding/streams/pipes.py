"""Reading standard input or a named pipe, neither of which can go back."""

import io
import shutil
import tempfile
from contextlib import ExitStack
from typing import BinaryIO

HEAD_BYTES = 256  # enough for the first boxes of an MP4 file


class _Pipe:
    """The pipe, with the bytes that were looked at put back."""

    def __init__(self, head: bytes, rest: io.FileIO) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def read(self, size: int) -> bytes:
        return self._head.read(size) or self._rest.read(size)


def open_pipe(target: str | int, stack: ExitStack) -> BinaryIO | _Pipe:
    """A file for PyAV to read, from a path or a file descriptor. It is closed with `stack`."""
    # Unbuffered: Python cannot exit while a thread waits inside a buffered file.
    file = stack.enter_context(io.FileIO(target, closefd=isinstance(target, str)))
    if file.seekable():
        return file
    head = b""
    while len(head) < HEAD_BYTES and (more := file.read(HEAD_BYTES - len(head))):
        head += more
    if head[4:8] != b"ftyp" or b"moov" in head:
        return _Pipe(head, file)
    # Most MP4 files have their index at the end, so nothing of them can be decoded until all has come.
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    copy.write(head)
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy
