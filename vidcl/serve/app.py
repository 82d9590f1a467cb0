"""The routes and the page, put together as one application."""

import errno
import logging
from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import Depends, FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.responses import Response
from starlette.types import ASGIApp

from vidcl import __version__
from vidcl.errors import InputError
from vidcl.progress import printable
from vidcl.serve import looking, predicting, teaching
from vidcl.serve.gate import Gate
from vidcl.serve.limits import Refusal
from vidcl.serve.replies import refusing
from vidcl.serve.service import Service

log = logging.getLogger("vidcl.serve")
PAGE = Path(__file__).with_name("page")
# Stated here, since Windows often tells Python that scripts are plain text.
MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def build_app(service: Service, token: str, on_loopback: bool) -> ASGIApp:
    app = FastAPI(
        title="vidcl",
        version=__version__,
        summary="Predict with a model that keeps learning, and teach it.",
        docs_url=None,  # FastAPI's own pages load their scripts from another site
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.service = service
    app.include_router(predicting.router)
    for router in (looking.router, teaching.upload_router, teaching.router):
        # This only describes the token in OpenAPI. The gate has checked it.
        app.include_router(router, dependencies=[Depends(HTTPBearer(auto_error=False))])
    for kind in (HTTPException, RequestValidationError, InputError, ClientDisconnect, OSError, Exception):
        app.add_exception_handler(kind, _explain)
    files = {"/" if path.name == "index.html" else f"/page/{path.name}": path for path in PAGE.iterdir()}
    files = {address: path for address, path in files.items() if path.suffix in MEDIA_TYPES}
    for address, path in files.items():
        app.add_route(address, _page_file(path), include_in_schema=False)
    return Gate(app, token, on_loopback, files.keys())


def _page_file(path: Path) -> Callable[[Request], Awaitable[Response]]:
    content = path.read_bytes()

    async def send(request: Request) -> Response:
        return Response(content, media_type=MEDIA_TYPES[path.suffix])

    return send


async def _explain(request: Request, error: Exception) -> Response:
    """Every refusal has the same form: one sentence or a few, under `detail`."""
    if isinstance(error, HTTPException):
        return refusing(error)
    if isinstance(error, RequestValidationError):
        causes = [f"{'.'.join(map(str, each['loc'][1:])) or 'the body'}: {each['msg']}." for each in error.errors()[:5]]
        return refusing(Refusal(422, " ".join(causes)))
    if isinstance(error, ClientDisconnect):
        return refusing(Refusal(499, "The client has gone."))
    if isinstance(error, InputError | OSError) and request.scope.get("has_token"):  # these may name a path
        is_full = isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)
        return refusing(Refusal(409 if isinstance(error, InputError) else 507 if is_full else 500, str(error)))
    log.error("%s", printable(repr(error)))
    return refusing(Refusal(500, "The server failed. Its log has the cause."))
