"""What a server refuses, and how it says so."""

from dataclasses import dataclass

from starlette.exceptions import HTTPException

JSON_BYTES = 2**20  # of a request that carries no clip
FILES_A_REQUEST = 200
LONGEST_NAME = 200  # characters, of a class or of an uploaded file


@dataclass(frozen=True)
class Limits:
    """
    Args:
        upload_bytes: the size of one request.
        clip_seconds: how long an uploaded video may last.
        queue: how many requests with a clip may be in the server at once.
        silence_seconds: how long an upload, or the decoding of one, may make no progress.
        decoding_seconds: how long one file may take to decode.
    """

    upload_bytes: int = 500_000_000
    clip_seconds: float = 600.0
    queue: int = 64
    silence_seconds: float = 30.0
    decoding_seconds: float = 120.0


class Refusal(HTTPException):
    """It reaches the client as `{"detail": message}`."""

    def __init__(self, status: int, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(status, message, headers)
