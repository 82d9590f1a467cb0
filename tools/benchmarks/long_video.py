"""The speed and memory of `detect` and `predict --window` on long generated videos. Prints a Markdown table."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import typer
from measuring import Table, command, timed
from PIL import Image

from vidcl import Learner
from vidcl.cli.allocator import keep_freed_memory
from vidcl.data.generated import draw_clip, write_video
from vidcl.features.cache import FOLDER_VARIABLE
from vidcl.seeding import stream

RATE = 25
CLASSES = "RedDisc", "GreenBar"


def looped(path: Path, frames: Iterable[np.ndarray], times: int) -> Path:
    """MPEG-TS files are joined by putting one after another, so hours take no longer to make than one part."""
    write_video(path, frames, RATE)
    part = path.read_bytes()
    with path.open("ab") as file:
        file.writelines([part] * (times - 1))
    return path


def action(label: str, number: int) -> list[np.ndarray]:
    """Six seconds at 320 x 240."""
    frames = [
        np.asarray(Image.fromarray(frame).resize((320, 240))) for frame in draw_clip(label, stream(label, number))
    ]
    return [frames[place * len(frames) // (6 * RATE)] for place in range(6 * RATE)]


def drifting(height: int, width: int, count: int) -> Iterable[np.ndarray]:
    """A texture that moves all the time, and ends where it began."""
    coarse = stream("texture").integers(0, 256, (height // 10, width // 10, 3), np.uint8)
    texture = np.asarray(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))
    return (np.roll(texture, width * number // count, 1) for number in range(count))


def default_model(folder: Path) -> Path:
    if not (model := folder / "model").exists():
        learner = Learner()
        learner.learn([(np.stack(action(label, n)), label, f"{label}{n}") for label in CLASSES for n in range(4)])
        learner.save(model)
    return model


def busy(table: Table, folder: Path) -> None:
    """The worst case: no window can be skipped."""
    learner, seconds = Learner.load(default_model(folder)), 40
    path = looped(folder / "busy.ts", drifting(720, 1280, 8 * RATE), seconds // 8)
    learner.predict(np.stack(action(CLASSES[0], 0)))  # warms up
    started = time.process_time()
    with timed() as timing:
        list(learner.detect(path))
    cores = (time.process_time() - started) / seconds
    note = f"{seconds * RATE / timing.seconds:.0f} frames a second; real time takes {cores:.2f} cores"
    table.add("detect, always moving", f"{seconds} s of 720p", timing, note)


def idle(table: Table, folder: Path, piped: bool = False) -> None:
    """Two hours of a room with an action every ten minutes. The command's memory is read at each event."""
    room = np.asarray(Image.fromarray(next(iter(drifting(20, 30, 1))) // 2).resize((320, 240)))
    path = looped(folder / "idle.ts", [*[room] * (590 * RATE), *action(CLASSES[0], 0), *[room] * (4 * RATE)], 12)
    words = command("detect", default_model(folder), "-" if piped else path, "--json")
    with path.open("rb") as video, timed(lambda: None) as timing:
        process = psutil.Popen(words, stdin=video, stdout=subprocess.PIPE, text=True)
        sizes = {round(json.loads(line)["end"] / 60): process.memory_info().rss for line in process.stdout}
        if process.wait() or not sizes:
            raise RuntimeError("detect failed, or found no event")
    timing.peak_bytes = max(sizes.values())
    note = ", ".join(f"{size / 1e6:.0f} at {minutes}" for minutes, size in sizes.items() if size)
    table.add(f"detect, mostly idle{', standard input' * piped}", "2 h of 320x240", timing, f"MB by minute: {note}")


def windows(table: Table, folder: Path) -> None:
    """With a tiny network and small frames, so that reading the file is most of the work."""
    settings = {"model.backbone": "test_vit", "model.pretrained": False, "model.size": 32, "model.segments": 8}
    learner, seconds = Learner("learn_light", settings), []
    learner.learn([(np.stack(draw_clip(label, stream(label))), label) for label in CLASSES])
    learner.predict(looped(folder / "long.ts", drifting(120, 160, 60 * RATE), 1), window=4)  # warms up
    for minutes in (15, 60):
        path = looped(folder / "long.ts", drifting(120, 160, 60 * RATE), minutes)
        started = time.process_time()
        with timed() as timing:
            count = sum(not each.error for each in learner.predictions(path, window=4))
        seconds.append(np.array([timing.seconds, time.process_time() - started]))
        wall, cpu = seconds[-1] / seconds[0]
        note = f"{count} windows; {wall:.2f} times the first, and {cpu:.2f} in CPU time"
        table.add("predict --window 4", f"{minutes} min of MPEG-TS", timing, note)


PARTS = {"windows": windows, "busy": busy, "idle": idle, "idle-input": lambda table, folder: idle(table, folder, True)}


def main(
    part: Annotated[
        list[str] | None, typer.Option(help=f"Any of {', '.join(PARTS)}; by default all but the last.")
    ] = None,
) -> None:
    if unknown := set(part or []) - set(PARTS):
        raise typer.BadParameter(f"unknown: {', '.join(unknown)}")
    keep_freed_memory()  # as the commands do
    with tempfile.TemporaryDirectory() as temporary:
        os.environ[FOLDER_VARIABLE] = str(Path(temporary) / "cache")
        print("| Work | Input | Seconds | Peak MB | Note |\n|---|---|---|---|---|", flush=True)
        for name in part or list(PARTS)[:-1]:
            PARTS[name](Table(), Path(temporary))


if __name__ == "__main__":
    typer.run(main)
