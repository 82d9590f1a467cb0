"""The token that opens a server's pictures, and lets a client change its model."""

import hashlib
import os
import re
import secrets
from pathlib import Path
from typing import NamedTuple

from platformdirs import user_state_path

from vidcl.errors import InputError
from vidcl.files import read_text

VARIABLE = "VIDCL_TOKEN"
_USABLE = re.compile(r"[!-~]{16,200}")


class Token(NamedTuple):
    secret: str
    file: Path | None  # None if it came from the environment


def token_for(folder: Path) -> Token:
    """The environment's token, or else this model's own, which lasts from one start to the next.

    It is kept outside the model's folder, since people copy and share that.
    """
    if VARIABLE in os.environ:
        return Token(checked(os.environ[VARIABLE], VARIABLE), None)
    place = hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:16]
    file = user_state_path("vidcl") / "tokens" / place
    try:
        if not file.exists():
            file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as opened:
                opened.write(secrets.token_urlsafe(24) + "\n")
        return Token(checked(read_text(file), str(file)), file)
    except OSError as error:
        raise InputError(f"The token cannot be kept in {file} ({error.strerror}). Set {VARIABLE} instead.") from error


def checked(text: str, source: str) -> str:
    if not _USABLE.fullmatch(text.strip()):
        raise InputError(f"{source} must hold a token of 16 to 200 ASCII letters, digits or signs, without spaces.")
    return text.strip()
