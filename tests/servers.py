"""Servers of small models on a free port of this machine, each in a thread of the test."""

import threading
import time
from contextlib import contextmanager

import httpx

from vidcl.serve import Server

PATIENCE = 120  # seconds. Only a failing test waits this long.


@contextmanager
def serving(model, **options):
    """The server has a `client` that sends the token, and a `guest` that does not."""
    with Server(model, port=0, **options) as server:
        thread = threading.Thread(target=server.run)
        thread.start()
        usual = {"base_url": server.url, "timeout": PATIENCE, "trust_env": False, "verify": False}
        bearer = {"Authorization": f"Bearer {server.token.secret}"}
        try:
            with httpx.Client(**usual) as server.guest, httpx.Client(headers=bearer, **usual) as server.client:
                yield server
        finally:
            server.stop()
            thread.join()


def send(client, file, path="/predict", **query):
    """`file` is a path, or a name and its content."""
    return client.post(
        path, files={"file": file if isinstance(file, tuple) else (file.name, file.read_bytes())}, params=query
    )


def teach(client, files, label):
    return client.post(
        "/review/learn", files=[("file", (f.name, f.read_bytes())) for f in files], data={"label": label}
    )


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def clips_of(shapes, name):
    return sorted((shapes / "videos" / name).iterdir())
