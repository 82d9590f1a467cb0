"""Answers as JSON."""

import json
from dataclasses import asdict
from typing import Any

from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse


class Reply(JSONResponse):
    """It takes dataclasses too. It is ASCII, since a file's name need not be valid Unicode."""

    def render(self, content: Any) -> bytes:
        return json.dumps(content, default=asdict).encode()


def refusing(refusal: HTTPException) -> Reply:
    return Reply({"detail": refusal.detail}, refusal.status_code, refusal.headers)
