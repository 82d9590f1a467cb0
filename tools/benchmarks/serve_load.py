"""Eight clients against `vidcl serve`, beside `predict` on the same files: `serve_load.py MODEL CLIPS [SECONDS]`.

CLIPS is a folder with at least 20 videos that the model has not learnt. Each of the five runs lasts about SECONDS,
by default 15. The model is copied, and is not changed.
"""

import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import httpx
import psutil
from measuring import command

from vidcl import Learner
from vidcl.api.prediction import Prediction
from vidcl.cli.allocator import keep_freed_memory
from vidcl.data.sources.searching import find_clips
from vidcl.files import link_or_copy

CLIENTS, FILES, NEW_CLIPS = 8, 16, 2
DAMAGED_EVERY = 4  # a damaged upload is sent before every fourth clip, and is not counted as one


@dataclass
class Run:
    name: str
    clips: int
    seconds: float
    cpu_seconds: float
    answers: list[tuple[Path, dict[str, Any]]] = field(default_factory=list)

    @property
    def rate(self) -> float:
        return self.clips / self.seconds


def cpu_seconds(process: psutil.Process, but: psutil.Process | None = None) -> float:
    """With that of its children, living or ended."""
    total = sum(process.cpu_times()[:4])
    for child in process.children():
        with suppress(psutil.Error):
            total += 0 if child == but else sum(child.cpu_times()[:2])
    return total


def direct(learner: Learner, files: list[Path], server: psutil.Process) -> Run:
    """The clock starts after the first batch, so `predict` is not charged for starting its decoding processes."""
    first, own = learner.state.embedder.batch_size, psutil.Process()
    cpu, predictions = cpu_seconds(own, server), learner.predictions([*islice(cycle(files), first), *files])
    list(islice(predictions, first))
    started = time.perf_counter()
    count = len(list(predictions))
    seconds = time.perf_counter() - started
    return Run("predict", count, seconds, (cpu_seconds(own, server) - cpu) * count / (count + first))


@contextmanager
def served(model: Path) -> Iterator[tuple[psutil.Popen, httpx.Client]]:
    token = secrets.token_hex(16)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with psutil.Popen(command("serve", model, "--port", 0), env=os.environ | {"VIDCL_TOKEN": token}, **pipes) as server:
        try:
            url = re.search(r"http://\S+$", server.stdout.readline())
            assert url, "The server did not start."
            headers = {"Authorization": f"Bearer {token}"}
            with httpx.Client(base_url=url[0], headers=headers, timeout=600, trust_env=False) as client:
                yield server, client
        finally:
            server.terminate()
            server.communicate()


def load(
    name: str, server: psutil.Process, client: httpx.Client, files: list[Path], meanwhile: Callable[[], object]
) -> Run:
    """`meanwhile` runs once a quarter of the clips have been answered."""

    def ask(number: int) -> tuple[Path, dict[str, Any]]:
        content = files[number].read_bytes()
        if number % DAMAGED_EVERY == 0:
            damaged = content[: len(content) // 3] if number % (2 * DAMAGED_EVERY) else content[::-1]
            assert client.post("/predict", files={"file": ("damaged.mp4", damaged)}).status_code == 422
        answer = client.post("/predict", files={"file": (files[number].name, content)})
        return files[number], answer.raise_for_status().json()

    cpu, started = cpu_seconds(server), time.perf_counter()
    with ThreadPoolExecutor(CLIENTS) as clients:
        asked = [clients.submit(ask, number) for number in range(len(files))]
        asked[len(files) // 4].result()
        meanwhile()
        answers = [each.result() for each in asked]
    return Run(name, len(files), time.perf_counter() - started, cpu_seconds(server) - cpu, answers)


def agreement(run: Run, expected: dict[str, dict[Path, Prediction]]) -> str:
    """Each answer is held against what `predict` says with the version of the model that gave it."""
    pairs = [(answer, expected[answer["version"]][file]) for file, answer in run.answers]
    same = sum((answer["label"], answer.get("unknown")) == (own.label, own.unknown) for answer, own in pairs)
    gap = max(abs(answer["score"] - (own.score or 0)) for answer, own in pairs)
    versions = len({answer["version"] for answer, _ in pairs})
    return f"{same} of {len(pairs)} the same, scores within {gap:.0e}, from {versions} version(s)"


def measure(model: Path, clips: list[Path], seconds: float) -> None:
    distinct, first_class, second_class = clips[:FILES], clips[FILES:][:NEW_CLIPS], clips[FILES:][NEW_CLIPS:]
    with served(model) as (server, client):
        learner, expected, memory = Learner.load(model), dict[str, dict[Path, Prediction]](), list[int]()

        def note_version() -> None:
            current = Learner.load(model, like=learner)
            expected[client.get("/model").json()["version"]] = dict(
                zip(distinct, current.predict(distinct), strict=True)
            )
            memory.append(server.memory_info().rss)

        def teach() -> None:
            uploads = [("file", (file.name, file.read_bytes())) for file in second_class]
            client.post("/review/learn", files=uploads, data={"label": "second new class"}).raise_for_status()

        learner.predict(distinct[0])
        started = time.perf_counter()
        note_version()
        files = list(islice(cycle(distinct), max(round(seconds * FILES / (time.perf_counter() - started)), FILES)))
        runs = [direct(learner, files, server), load("8 clients", server, client, files, lambda: None)]
        memory[0] = server.memory_info().rss
        learner.learn([(file, "first new class") for file in first_class])
        runs.append(load("and another process saves an update", server, client, files, lambda: learner.save(model)))
        note_version()
        runs.append(load(f"and the server learns {NEW_CLIPS} clips", server, client, files, teach))
        note_version()
        runs.append(direct(learner, files, server))
    usual = (runs[0].rate + runs[-1].rate) / 2
    print("| Run | Clips | Clips a second | Of `predict` | CPU seconds a clip | Answers |\n|---|---|---|---|---|---|")
    for run in runs:
        figures = f"{run.clips} | {run.rate:.2f} | {run.rate / usual:.0%} | {run.cpu_seconds / run.clips:.3f}"
        print(f"| {run.name} | {figures} | {agreement(run, expected) if run.answers else ''} |")
    print("The server's memory in MB, before and after each update:", *(round(size / 1e6) for size in memory))


def main(model: str, folder: str, seconds: str = "15") -> None:
    keep_freed_memory()  # as the commands do
    found, wanted = find_clips([Path(folder)]), FILES + 2 * NEW_CLIPS
    if len(found) < wanted:
        sys.exit(f"{folder} holds fewer than {wanted} clips.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["VIDCL_CACHE"] = str(Path(scratch, "cache"))
        shutil.copytree(
            model,
            copy := Path(scratch, "model"),
            ignore=shutil.ignore_patterns(".*"),
            copy_function=lambda source, target: link_or_copy(Path(source), Path(target)),
        )
        measure(copy, found[:: len(found) // wanted][:wanted], float(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
