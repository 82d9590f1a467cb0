"""Stopping a video run in the middle of a task, and taking it up again."""

import subprocess
import time

import psutil
from inputs import Size
from measuring import Table, command, timed

from vidcl import model_folder
from vidcl.config import load_config
from vidcl.engine.saving import read_state, write_state
from vidcl.methods import resolve

CONFIG = "ucf101_icarl_im"


def _run_until(words: list[str], message: str) -> psutil.Popen:
    process = psutil.Popen(command("train", CONFIG, *words), stderr=subprocess.PIPE, text=True)
    if not any(message in line for line in process.stderr):
        raise RuntimeError(f"The run ended without '{message}'.")
    return process


def run(table: Table, size: Size) -> None:
    folder = size.folder / "stopped-run"
    words = [f"{key}={value}" for key, value in (size.clip_settings | {"output": folder}).items()]
    process = _run_until(words, "Task 1/2")
    time.sleep(0.05)
    with timed(lambda: process) as timing:
        process.terminate()
        process.communicate()
    table.add("stop on SIGTERM, with a checkpoint", size.name, timing)
    with timed() as timing:
        process = _run_until(words, "Resuming")
    timing.peak_bytes = process.memory_info().rss
    process.kill()
    process.communicate()
    table.add("resume, command", size.name, timing, "start-up included")
    config = resolve(load_config(CONFIG, words))
    with timed() as timing:
        state = read_state(config, folder / "checkpoint", model_folder.read_manifest(folder / "checkpoint")["current"])
    table.add("resume, Python", size.name, timing)
    (copy := size.folder / "checkpoint").mkdir()
    with timed() as timing:
        model_folder.commit(copy, write_state(state, copy))
    table.add("write a checkpoint, Python", size.name, timing)
