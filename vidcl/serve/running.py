"""Opening a port, answering on it, and stopping cleanly."""

import os
import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import uvicorn

from vidcl import model_folder
from vidcl.errors import InputError
from vidcl.serve import tokens
from vidcl.serve.app import build_app
from vidcl.serve.gate import is_loopback
from vidcl.serve.limits import Limits
from vidcl.serve.service import Service

GRACE_SECONDS = 30  # for the requests that are under way when the server is told to stop
KEEP_ALIVE_SECONDS = 75  # longer than clients and proxies keep an idle connection, so none is closed as they use it


class Server:
    """A model behind HTTP (docs/serving.md). Making one loads the model and opens the port; `run` then answers.

    Args:
        model: the model's folder.
        host: the address to listen on. On any but a loopback address, every request needs the token.
        port: 0 takes a free one.
        pool: a folder of unlabelled clips for the page to ask about.
        limits: what is refused.
        false_alarms: the share of known clips that may be flagged as unknown, if not the model's own.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        host: str = "127.0.0.1",
        port: int = 8000,
        pool: str | os.PathLike[str] | None = None,
        limits: Limits | None = None,
        false_alarms: float | None = None,
    ) -> None:
        folder, pool_folder = Path(model).absolute(), None if pool is None else Path(pool).resolve()
        model_folder.read_manifest(Path(model))
        if pool_folder and not pool_folder.is_dir():
            raise InputError(f"{pool}: no such folder.")
        self.token = tokens.token_for(folder)
        with ExitStack() as stack:
            self._socket = stack.enter_context(_listening(host, port))  # first, so that a busy port is told at once
            address, port = self._socket.getsockname()[:2]
            self.on_loopback = is_loopback(address)
            self.url = _url(address, port)
            overrides = {} if false_alarms is None else {"false_alarms": false_alarms}
            self.service = Service.open(stack, folder, overrides, pool_folder, limits or Limits())
            config = uvicorn.Config(
                build_app(self.service, self.token.secret, self.on_loopback),
                lifespan="off",
                ws="none",
                log_config=None,
                log_level="warning",
                access_log=False,  # it would hold queries; the gate keeps the log
                proxy_headers=False,
                server_header=False,
                timeout_keep_alive=KEEP_ALIVE_SECONDS,
                timeout_graceful_shutdown=GRACE_SECONDS,
            )
            self._uvicorn, self._stack = uvicorn.Server(config), stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def run(self) -> None:
        """Answer until `stop`, or in the main thread until Ctrl+C. The requests under way are answered first."""
        self._uvicorn.run([self._socket])

    def stop(self) -> None:
        """Make `run` return. Any thread may call it."""
        self._uvicorn.should_exit = True

    def close(self) -> None:
        """End the server's threads and processes. A change that has not been saved is dropped whole."""
        self._stack.close()


def _listening(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        listener = socket.create_server(address, family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        cause = (getattr(error, "strerror", None) or str(error)).partition(" (while")[0]
        raise InputError(f"Cannot listen on {host}, port {port} ({cause}). Choose another --host or --port.") from error
    # Connections inherit this. Without it, each answer's second packet would wait 40 ms for the first's receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _url(address: str, port: int) -> str:
    """A browser cannot open the address that stands for all of this machine's."""
    address = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(address, address)
    return f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
