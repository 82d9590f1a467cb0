"""What kind of stream a name stands for, and how FFmpeg may open it."""

import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path

from vidcl.data.decoding.container import FORMATS
from vidcl.errors import InputError

STANDARD_INPUT = "-"
_URL = re.compile(r"([a-z][a-z\d+.-]+)://(.*)", re.IGNORECASE | re.DOTALL)
_HOST = re.compile(r"(?:[^/?#]*@)?((?:[\w.-]+|\[[\da-fA-F:.]+\])(?::\d+)?)(?:[/?#][^@]*)?")
# FFmpeg would otherwise listen for 5 seconds or more before it gives the first frame.
_QUICK_START = {"analyzeduration": "1000000"}


@dataclass(frozen=True)
class Address:
    name: str  # safe to print
    target: str | int = field(repr=False)  # a path, a file descriptor, or a URL that may hold a password
    options: dict[str, str]
    format: str | None = None
    live: bool | None = None  # None where only its pace can tell
    is_pipe: bool = False

    @property
    def is_http(self) -> bool:
        return str(self.target).startswith(("http://", "https://"))


def stream_address(source: str | os.PathLike[str]) -> Address | None:
    """None for anything but a stream. A Path is never taken for a URL or for standard input."""
    if isinstance(source, str) and (url := _URL.fullmatch(source.strip())):
        return _network(url[1].lower(), url[2])
    if source == STANDARD_INPUT:
        return _pipe("standard input", 0)
    path = Path(source)
    if path.is_fifo():
        return _pipe(str(path), str(path))
    if path.is_char_device():
        return Address(str(path), str(path.absolute()), {}, format="v4l2", live=True)
    if re.search(r":.*@|password=", str(path), re.IGNORECASE) and not path.exists():
        raise InputError("That is neither a file nor an address. It is not quoted, as it may hold a password.")
    return None


def _pipe(name: str, target: str | int) -> Address:
    options = _QUICK_START | {"format_whitelist": FORMATS, "protocol_whitelist": "none"}
    return Address(name, target, options, is_pipe=True)


def _network(scheme: str, rest: str) -> Address:
    # Cameras take passwords before the host, in the path and in the query, so only the host is ever shown.
    host = _HOST.fullmatch(rest)
    name, target = f"{scheme}://{host[1] if host else '...'}", f"{scheme}://{rest}"
    options = _QUICK_START | {"tls_verify": "1"}
    if authorities := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = authorities
    if scheme in ("rtsp", "rtsps"):
        # Over UDP, packets would be lost whenever the machine is busy.
        options |= {"rtsp_transport": "tcp", "allowed_media_types": "video", "protocol_whitelist": "tcp,tls"}
        return Address(name, target, options, format="rtsp", live=True)
    if scheme in ("http", "https"):
        options |= {"format_whitelist": FORMATS, "protocol_whitelist": "http,https,tcp,tls", "max_redirects": "0"}
        # `reconnect` resumes only a file whose length the server has stated, at the byte that was reached.
        return Address(name, target, options | {"reconnect": "1", "reconnect_delay_max": "4"})
    raise InputError(f"{name}: only rtsp, rtsps, http and https addresses are read. Pipe other streams in as MPEG-TS.")
