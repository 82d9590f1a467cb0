"""Time the learning of one clip by a large model of the default recipe, here and in another checkout."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import psutil
import typer
from measuring import timed

from vidcl.data.generated import draw_clip, write_video

HERE = Path(__file__).resolve().parent
TINY = 20, 4  # clips and classes of the model that shows what an update costs at any size
# It prints the seconds that each step takes. The prediction readies the encoder, as in a program that has been running.
PROGRAM = """
import sys, time
from vidcl import Learner
times = [time.perf_counter()]
learner = Learner.load(sys.argv[1]); times.append(time.perf_counter())
learner.predict(sys.argv[2]); times.append(time.perf_counter())
assert learner.learn(sys.argv[2]).clips == 1; times.append(time.perf_counter())
learner.save(sys.argv[1]); times.append(time.perf_counter())
print(*(later - earlier for earlier, later in zip(times, times[1:])))
"""
STEPS = "load", "predict", "learn", "save"
WAYS = {"command": ["-m", "vidcl", "learn"], "Python": ["-c", PROGRAM]}


def run(checkout: Path, words: list[str | Path]) -> tuple[float, int, str]:
    """Run Python on the vidcl of a checkout, with an empty cache. Returns its seconds, peak bytes and output."""
    started: list[psutil.Popen] = []
    with tempfile.TemporaryDirectory() as cache, timed(lambda: started[0] if started else None) as timing:
        environment = os.environ | {"PYTHONPATH": str(checkout.resolve()), "VIDCL_CACHE": cache}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        started.append(psutil.Popen([sys.executable, *words], env=environment, cwd=cache, text=True, **pipes))
        output, errors = started[0].communicate()
    if started[0].returncode:
        raise RuntimeError(errors)
    return timing.seconds, timing.peak_bytes, output


def built(checkout: Path, model: Path, clips: int, classes: int) -> Path:
    if not (model / "model.json").exists():
        began = time.perf_counter()
        run(checkout, [HERE / "large_model.py", model, str(clips), str(classes)])
        print(f"Built {model} in {time.perf_counter() - began:.0f} s.", file=sys.stderr)
    return model


def update(checkout: Path, model: Path, way: str, clip: Path, label: str) -> tuple[float, int, str]:
    """On a copy of the model, made of hard links. An update never changes a file."""
    with tempfile.TemporaryDirectory(dir=model.parent) as folder:
        copy, data = Path(folder, "model"), Path(folder, "data")
        shutil.copytree(model, copy, copy_function=os.link)
        (data / label).mkdir(parents=True)
        shutil.copy(clip, data / label)
        return run(checkout, [*WAYS[way], copy, data])


def main(
    folder: Annotated[Path, typer.Argument(help="Where the models are built, and found again.")],
    other: Annotated[Path | None, typer.Option(help="Another checkout, which may be the first release.")] = None,
    clip: Annotated[Path | None, typer.Option(help="The video to learn; by default a generated one.")] = None,
    clips: int = 20_000,
    classes: int = 1000,
    build_only: bool = False,
) -> None:
    folder, this = folder.resolve(), HERE.parents[1]
    large = built(this, folder / f"this-{clips}-{classes}", clips, classes)
    cases = [
        ("this", this, large, "class 0"),
        ("this, to a new class", this, large, "new class"),
        (f"this, with {TINY[0]} clips", this, built(this, folder / "this-tiny", *TINY), "class 0"),
    ]
    if other:
        cases.append(("other", other, built(other, folder / f"other-{clips}-{classes}", clips, classes), "class 0"))
    if build_only:
        return
    if clip is None:
        write_video(clip := folder / "clip.mp4", draw_clip("Left", np.random.default_rng(0)))
    headings = ["Checkout", "Through", "Process, s", "Peak MB", *(f"`{step}`, s" for step in STEPS)]
    print(f"| {' | '.join(headings)} |\n{'|---' * len(headings)}|")
    for title, checkout, model, label in cases:
        for way in WAYS:
            seconds, peak, output = update(checkout, model, way, clip.resolve(), label)
            steps = [f"{float(step):.2f}" for step in output.split()] if way == "Python" else [""] * len(STEPS)
            print(f"| {title} | {way} | {seconds:.1f} | {peak / 1e6:.0f} | {' | '.join(steps)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
