"""What every request passes first: who may ask, the headers of every answer, and the log."""

import asyncio
import ipaddress
import logging
import re
import secrets
import time
from collections.abc import Collection

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from vidcl.progress import printable
from vidcl.serve.limits import Refusal
from vidcl.serve.replies import refusing

log = logging.getLogger("vidcl.serve")

# What a program on this machine may ask without the token. None of it shows a stored clip or changes the model.
OPEN_PATHS = frozenset({"/predict", "/health", "/model", "/openapi.json"})
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",  # a browser must keep no picture of a clip that is later forgotten
}
_SET_BY_PROXIES = "forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip", "via"
_HOST = re.compile(r"(?:\[(?P<bracketed>.+)\]|(?P<plain>[^:]+))(:\d+)?")


def is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.lower() == "localhost"


def needs_token(what: str) -> Refusal:
    message = f"{what} Send the server's token in the header 'Authorization: Bearer TOKEN'."
    return Refusal(401, message, {"WWW-Authenticate": "Bearer"})


def _is_addressed_locally(headers: Headers) -> bool:
    """A site that points its own name at this machine is given away by that name, and a proxy by its headers."""
    host = _HOST.fullmatch(headers.get("host", ""))
    is_relayed = any(name in headers for name in _SET_BY_PROXIES)
    return bool(host and is_loopback(host["bracketed"] or host["plain"]) and not is_relayed)


def _is_from_another_site(headers: Headers) -> bool:
    """Browsers say where a request comes from, and no page can make them lie. Other programs say nothing."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


class Gate:
    """ASGI middleware. It refuses a request before its body is read.

    Args:
        app: what answers the requests that may pass.
        token: the secret.
        on_loopback: whether only this machine can reach the server. If not, `OPEN_PATHS` need the token too.
        page_paths: the page's own files. They are the same for every model, and a browser needs them to sign in.
    """

    def __init__(self, app: ASGIApp, token: str, on_loopback: bool, page_paths: Collection[str]) -> None:
        self._app, self._token, self._on_loopback, self._page_paths = app, token, on_loopback, page_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.monotonic(), 0

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        try:
            if refusal := self._refusal(scope):
                await refusing(refusal)(scope, receive, send_with_headers)
            else:
                await self._app(scope, receive, send_with_headers)
        except asyncio.CancelledError:  # the server is stopping, and has waited long enough
            if not status:
                await refusing(Refusal(503, "The server is stopping."))(scope, receive, send_with_headers)
        finally:
            self._log(scope, status, time.monotonic() - started)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        if scope["path"] in self._page_paths and scope["method"] in ("GET", "HEAD"):
            return None
        if _is_from_another_site(headers):
            return Refusal(403, "This server takes no requests from the pages of other sites.")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            if not secrets.compare_digest(given.strip().encode(), self._token.encode()):
                return needs_token("The token is wrong.")
            scope["has_token"] = True
        elif not (self._on_loopback and _is_addressed_locally(headers)):
            return needs_token("Every request needs the token, unless the server and the request are on localhost.")
        elif scope["path"] not in OPEN_PATHS:
            return needs_token(f"Only {', '.join(sorted(OPEN_PATHS))} work without the token.")
        return None

    def _log(self, scope: Scope, status: int, seconds: float) -> None:
        """A line has the route's pattern, and so no query, no id of a clip, and nothing that was pasted by mistake."""
        known = scope["path"] if scope["path"] in OPEN_PATHS else "(another path)"
        path, client = getattr(scope.get("route"), "path", known), (scope.get("client") or "?")[0]
        is_routine = scope["method"] in ("GET", "HEAD") and status < 400  # such as a health check, or a picture
        level = logging.DEBUG if is_routine else logging.INFO
        log.log(level, "%s %s %s %d %.0f ms", client, printable(scope["method"][:10]), path, status, seconds * 1000)
