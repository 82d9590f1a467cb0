import logging
import re
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from servers import PATIENCE, clips_of, send, serving, until
from support import command

from vidcl import InputError, Learner
from vidcl.cli.serve import greeting
from vidcl.serve.app import PAGE
from vidcl.serve.gate import OPEN_PATHS, is_loopback
from vidcl.serve.tokens import token_for


def operations(server):
    paths = server.client.get("/openapi.json").json()["paths"]
    return [(method, path.replace("{clip_id}", "0" * 16)) for path in paths for method in paths[path]]


def test_pictures_names_and_changes_need_the_token(server, shapes):
    private = [(method, path) for method, path in operations(server) if path not in OPEN_PATHS]
    assert len(private) > 10
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": b"Bearer \xff"}):
        assert {server.guest.request(*each, headers=headers).status_code for each in private} == {401}
    clip = clips_of(shapes, "RedDisc")[0]
    assert send(server.guest, clip, nearest=1).status_code == 401
    assert send(server.guest, clip, nearest=1, token=server.token.secret).status_code == 401
    assert send(server.client, clip, nearest=1).json()["nearest"][0]["path"].endswith(clip.name)


@pytest.mark.parametrize(
    ("headers", "without_token", "with_token"),
    [
        ({"Host": "localhost:9000"}, 200, 200),  # through a tunnel
        ({"Host": "[::1]:9000", "Origin": "http://[::1]:9000"}, 200, 200),
        ({"Host": "other.test", "Origin": "http://other.test", "Sec-Fetch-Site": "same-origin"}, 401, 200),
        ({"Host": "localhost.other.test"}, 401, 200),
        ({"Host": "127.0.0.1.other.test"}, 401, 200),
        ({"X-Forwarded-For": "192.0.2.1"}, 401, 200),
        ({"Origin": "http://other.test"}, 403, 403),
        ({"Origin": "null"}, 403, 403),
        ({"Host": "localhost:9000", "Origin": "http://localhost:3000"}, 403, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403, 403),
    ],
)
def test_other_sites_and_other_names_get_nothing(server, headers, without_token, with_token):
    assert server.guest.get("/model", headers=headers).status_code == without_token
    answer = server.client.get("/model", headers=headers)
    assert answer.status_code == with_token and "Access-Control-Allow-Origin" not in answer.headers


def test_on_another_address_only_the_bare_page_is_open(january, monkeypatch):
    assert all(map(is_loopback, ["127.0.0.1", "127.8.8.8", "::1"]))
    assert not any(map(is_loopback, ["0.0.0.0", "::", "192.0.2.1", ""]))
    monkeypatch.setattr("vidcl.serve.running.is_loopback", lambda address: False)
    with serving(january) as server:
        assert {server.guest.request(*each).status_code for each in operations(server)} == {401}
        assert server.guest.get("/openapi.json").status_code == 401
        assert server.guest.get("/").content == (PAGE / "index.html").read_bytes()
        assert "every request needs the token" in greeting(january, server, to_terminal=False)


def test_every_answer_forbids_storing_framing_and_loading_from_elsewhere(server):
    for path in ("/", "/page/main.js", "/model", "/review/overview", "/page/%2e%2e/app.py"):
        headers = server.guest.get(path).headers
        assert headers["Cache-Control"] == "no-store"
        assert re.search("default-src 'none'.*frame-ancestors 'none'", headers["Content-Security-Policy"])
    assert server.client.get("/page/%2e%2e/app.py").status_code == 404
    for file in PAGE.iterdir():
        text = file.read_text(encoding="utf-8")
        assert set(re.findall(r"https?://[^\"]*", text)) <= {"http://www.w3.org/2000/svg"} and "innerHTML" not in text


def test_the_log_has_no_token_and_no_name(server, shapes, caplog):
    caplog.set_level(logging.DEBUG, "vidcl.serve")
    token, clip = server.token.secret, clips_of(shapes, "RedDisc")[0]
    own = send(server.client, clip, nearest=1, token=token).json()["nearest"][0]["id"]
    server.client.get(f"/review/clips/{own}/pictures")
    server.guest.get(f"/%23token={token}")
    until(lambda: "(another path) 401" in caplog.text)
    assert "POST /predict 200" in caplog.text and "GET /review/clips/{clip_id}/pictures 200" in caplog.text
    assert not [secret for secret in (token, own, clip.stem) if secret in caplog.text]
    assert token not in greeting(Path("model"), server, to_terminal=False)
    assert f"/#token={token}" in greeting(Path("model"), server, to_terminal=True)


def test_a_model_has_its_own_lasting_and_private_token(model, january, monkeypatch):
    token = token_for(model)
    assert token == token_for(model / ".." / model.name) and token.secret != token_for(january).secret
    assert not token.file.is_relative_to(model)
    assert sys.platform == "win32" or stat.S_IMODE(token.file.stat().st_mode) == 0o600
    token.file.write_bytes(b"\xef\xbb\xbfone-that-i-typed-myself\r\n")
    assert token_for(model).secret == "one-that-i-typed-myself"
    monkeypatch.setenv("VIDCL_TOKEN", "from-the-environment")
    assert token_for(model) == ("from-the-environment", None)
    for weak in ("", "short"):
        monkeypatch.setenv("VIDCL_TOKEN", weak)
        with pytest.raises(InputError, match="VIDCL_TOKEN must hold"):
            token_for(model)


def test_the_command_names_what_is_wrong(vidcl, january, monkeypatch):
    assert "not a vidcl model" in vidcl("serve", "nothing", fails=True)
    assert "such as 500MB" in vidcl("serve", january, "--max-size", "500", fails=True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Choose another" in vidcl("serve", january, "--port", taken.getsockname()[1], fails=True)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert 'pip install ".[serve]"' in vidcl("serve", january, fails=True)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no SIGTERM")
def test_the_command_answers_what_is_under_way_and_stops_cleanly(january, shapes, tmp_path, monkeypatch):
    monkeypatch.setenv("VIDCL_TOKEN", token := "a-token-for-this-test")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    content = clips_of(shapes, "RedDisc")[0].read_bytes()
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with psutil.Popen(command("serve", january, "--port", 0), **pipes) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0]
            client, workers = httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False), process.children()

            def interrupted():
                yield content[:100]
                until(lambda: client.get("/health").json()["waiting"])
                process.send_signal(signal.SIGTERM)
                until(lambda: psutil.CONN_LISTEN not in [each.status for each in process.net_connections()])
                yield content[100:]

            assert client.post("/predict", content=interrupted()).json()["label"] == "RedDisc"
            printed = process.communicate(timeout=PATIENCE)[0]
        finally:
            if process.poll() is None:
                process.kill()
    assert process.returncode == 0 and printed.endswith("Stopped.\n")
    assert "POST /predict 200" in printed and token not in printed and "Traceback" not in printed
    assert workers and not any(worker.is_running() for worker in workers)
    assert not list(tmp_path.glob("vidcl*"))


def test_a_learner_serves_a_folder(january, monkeypatch, capsys):
    served = []
    monkeypatch.setattr("vidcl.serve.Server.run", lambda server: served.append(server.url))
    Learner.serve(january, port=0)
    assert f"at {served[0]}" in capsys.readouterr().err
