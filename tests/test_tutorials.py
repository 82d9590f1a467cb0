"""The tutorials' commands run as printed, on smaller networks and for fewer epochs."""

import json
import re
import shlex
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest
import yaml
from months import SMALL
from support import ROOT, command, settings

from vidcl.benchmark.run import run
from vidcl.methods import METHODS
from vidcl.terms import TERMS


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def commands(page):
    return [shlex.split(line) for block in blocks(page, "bash") for line in block.replace("\\\n", "").splitlines()]


def ask_the_server(serve, curl):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen(command(*serve[1:], "--port", port), stdout=subprocess.DEVNULL) as server:
        try:
            words = [word.replace(":8000", f":{port}") for word in curl]
            while not (answer := subprocess.run([*words, "--noproxy", "*", "-sf"], capture_output=True).stdout):
                assert server.poll() is None
                time.sleep(0.2)
        finally:
            server.terminate()
    return json.loads(answer)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_from_own_videos_to_a_served_model(vidcl, monkeypatch, capsys):
    Path("small.yaml").write_text(yaml.safe_dump({"base": "learn", **SMALL}))
    monkeypatch.setattr("vidcl.api.learner.DEFAULT_RECIPE", "small.yaml")
    *steps, serve, curl = commands("tutorial-own-videos.md")
    printed = {}
    for program, *words in steps:
        if program == "vidcl":
            printed[words[0]] = vidcl(*words)
        else:
            subprocess.run([program, *words], check=True)
    assert re.search(r"blue disc.*: unknown", printed["predict"])
    assert printed["audit"].count("doubt") == 3  # a random network need not rank the wrong label first
    assert "red disc: 9 clips" in printed["inspect"]
    assert re.findall(r"\w+ (?:disc|bar)", printed["detect"]) == ["red disc", "blue disc", "green bar"]
    assert ask_the_server(serve, curl)["label"] == "blue disc"
    exec(*blocks("tutorial-own-videos.md", "python"))
    assert capsys.readouterr().out.count(".mp4 green bar") == 3


def test_from_a_new_method_to_a_table(vidcl, image_store, monkeypatch):
    def in_this_process(runs, jobs, plugins):
        for config in runs.values():
            run(config, plugins)

    monkeypatch.setattr("vidcl.benchmark.sweep.run_all", in_this_process)
    Path("small_logits.py").write_text(*blocks("tutorial-new-method.md", "python"))
    smaller = settings(image_store) | {"data.generate": None, "memory.frames": 1}
    Path("quick.yaml").write_text(blocks("tutorial-new-method.md", "yaml")[0] + yaml.safe_dump(smaller))
    try:
        for _, *words in commands("tutorial-new-method.md"):
            vidcl(*words)
    finally:
        TERMS.pop("logit_penalty", None), METHODS.pop("small_logits", None)
    table, differences = (Path("report", name).read_text() for name in ("table.md", "differences.md"))
    assert all(method in table for method in ("small", "replay", "icarl"))
    assert len(list(Path("runs/comparison").rglob("results.json"))) == 9
    assert "small" in differences
