"""Keeping the names in a command's output from steering the terminal."""

from typing import Any, TextIO

from vidcl.progress import printable


class EscapingStream:
    """Stands in for standard output, and spells out control characters. JSON has escaped its own already."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(printable(text, keep="\n"))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
