"""`vidcl serve`."""

import logging
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

from typer import Option

from vidcl.cli.models import FalseAlarms
from vidcl.cli.options import Model, Plugins, run_plugins
from vidcl.errors import InputError, import_extra

if TYPE_CHECKING:
    from vidcl.serve import Server


def serve(
    model: Model,
    host: Annotated[str, Option(help="Off this machine, every request needs the token.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes a free port.")] = 8000,
    pool: Annotated[
        Path | None, Option(exists=True, file_okay=False, help="A folder of unlabelled clips, to label on the page.")
    ] = None,
    max_size: Annotated[str, Option(help="The largest upload.")] = "500MB",
    max_seconds: Annotated[float, Option(min=0.1, help="How long an uploaded video may last.")] = 600,
    max_queue: Annotated[int, Option(min=1, help="How many uploads may be in the server at once.")] = 64,
    false_alarms: FalseAlarms = None,
    plugins: Plugins = None,
) -> None:
    """Answer predictions over HTTP, and show a page from which to review and teach the model."""
    from vidcl import model_folder

    upload_bytes = _size(max_size)
    model_folder.read_manifest(model)
    for module in ("fastapi", "uvicorn", "python_multipart"):
        import_extra(module, "serve")
    from vidcl.serve import Limits, Server

    run_plugins(plugins)
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%d %H:%M:%S")
    logging.getLogger("vidcl.serve").setLevel(logging.INFO)
    earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service manager's way to say Ctrl+C
    try:
        limits = Limits(upload_bytes, max_seconds, max_queue)
        with suppress(KeyboardInterrupt), Server(model, host, port, pool, limits, false_alarms) as server:
            print(greeting(model, server, to_terminal=sys.stdout.isatty()), flush=True)
            server.run()
    finally:
        signal.signal(signal.SIGTERM, earlier)
    print("Stopped.")


def _size(text: str) -> int:
    from pydantic import ByteSize, TypeAdapter, ValidationError

    with suppress(ValidationError):
        if (size := TypeAdapter(ByteSize).validate_python(text)) >= 1000:
            return int(size)
    raise InputError(f"--max-size must be a size of at least 1KB with its unit, such as 500MB, not '{text}'.")


def greeting(model: Path, server: "Server", to_terminal: bool) -> str:
    """Only a terminal is shown the token. Any other output is likely to be kept as a log."""
    from vidcl.serve.tokens import VARIABLE

    token, url = server.token, server.url
    link = f"{url}/#token={quote(token.secret, safe='')}" if to_terminal else f"{url}/"
    header = "" if server.on_loopback else ' -H "Authorization: Bearer TOKEN"'
    lines = [
        f"Serving {model} at {url}",
        f"  Review and teach it:  {link}",
        f"  Predict:              curl{header} -F file=@clip.mp4 {url}/predict",
        f"  The token is in:      {token.file or f'the variable {VARIABLE}'}",
    ]
    if not server.on_loopback:
        lines.append("Other machines can reach it, so every request needs the token. Plain HTTP does not encrypt it.")
    return "\n".join([*lines, "Press Ctrl+C to stop."])
