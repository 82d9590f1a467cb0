"""Time `learn` and `predict` beside another checkout of vidcl, and beside plain X-CLIP. Prints a Markdown table.

Each measurement is a process of its own, with an empty cache. It needs the pretrained weights and scikit-learn.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, zip_longest
from pathlib import Path
from typing import Annotated

import inputs
import typer

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
PLAIN, BASELINE = "plain X-CLIP", "baseline"
Seconds = dict[tuple[str, str], float]  # by verb and by way of calling


@dataclass(frozen=True)
class Footage:
    name: str
    folder: Path

    def clips(self, verb: str) -> Path:
        return self.folder / verb

    def count(self, verb: str) -> int:
        return len(list(self.clips(verb).glob("*/*")))


def laid_out(name: str, folder: Path, files: Sequence[Path], learnt: int) -> Footage:
    """Class folders of the first `learnt` files, and of half as many others to predict."""
    for number, file in enumerate(files[: learnt + learnt // 2]):
        copy = folder / ("learn" if number < learnt else "predict") / file.parent.name / f"{number}{file.suffix}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    return Footage(name, folder)


def by_turns(folder: Path) -> list[Path]:
    """The files of class folders, one of each class in turn."""
    classes = [sorted(own.iterdir()) for own in sorted(folder.iterdir()) if own.is_dir()]
    return [file for file in chain.from_iterable(zip_longest(*classes)) if file]


def python(checkout: Path, *words: object) -> tuple[float, str]:
    """The seconds that a process takes, and what it prints."""
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | {"PYTHONPATH": str(checkout), "VIDCL_CACHE": empty}
        started = time.perf_counter()
        done = subprocess.run(
            [sys.executable, *map(str, words)], cwd=empty, env=environment, capture_output=True, text=True
        )
        seconds = time.perf_counter() - started
    if done.returncode:
        raise RuntimeError(done.stderr)
    return seconds, done.stdout


def time_vidcl(checkout: Path, recipe: str, precision: str, footage: Footage, commands: bool) -> Seconds:
    train, test = footage.clips("learn"), footage.clips("predict")
    learning, predicting = python(checkout, HERE / "through_python.py", recipe, precision, train, test)[1].split()
    seconds = {("learn", "Python"): float(learning), ("predict", "Python"): float(predicting)}
    if commands:
        with tempfile.TemporaryDirectory() as model:
            settings = f"--config={recipe}", f"train.precision={precision}"
            seconds["learn", "command"] = python(checkout, "-m", "vidcl", "learn", model, train, *settings)[0]
            seconds["predict", "command"] = python(checkout, "-m", "vidcl", "predict", model, test)[0]
    return seconds


@cache
def time_plain(footage: Footage) -> Seconds:
    seconds: Seconds = {}
    for verb in ("learn", "predict"):
        whole, printed = python(CHECKOUT, HERE / "plain_xclip.py", verb, footage.folder / "head", footage.clips(verb))
        seconds |= {(verb, "command"): whole, (verb, "Python"): float(printed)}
    return seconds


def compare(footage: Footage, precision: str, baseline: Path, commands: bool) -> None:
    theirs, plain = time_vidcl(baseline, "learn", precision, footage, commands), time_plain(footage)
    ours = [time_vidcl(CHECKOUT, recipe, precision, footage, commands) for recipe in ("learn", "learn_fast")]
    for work in theirs:
        cells = [footage.name, precision, f"{work[0]} {footage.count(work[0])}", work[1]]
        cells += [f"{theirs[work]:.1f}", f"{plain[work]:.1f}"]
        for own in ours:
            cells.append(f"{own[work]:.1f} ({theirs[work] / own[work]:.1f}x, {plain[work] / own[work]:.1f}x)")
        print(f"| {' | '.join(cells)} |", flush=True)


def main(
    baseline: Annotated[Path, typer.Argument(help="Another checkout of vidcl. Its default recipe is timed.")],
    videos: Annotated[Path | None, typer.Option(help="Class folders to use in place of small generated clips.")] = None,
    clips: Annotated[int, typer.Option(min=8, help="Small clips to learn. The other cases get fewer.")] = 48,
    every_command: Annotated[bool, typer.Option(help="Also time the commands in fp32 and on 1080p video.")] = False,
) -> None:
    if not (baseline / "vidcl" / "__init__.py").is_file():
        raise typer.BadParameter(f"{baseline} is not a checkout of vidcl.")
    few = max(clips // 4, 8)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        files = by_turns(videos or inputs.repeated_videos(folder / "made-small", 2 * clips, 240, 320, seconds=6))
        large = by_turns(inputs.repeated_videos(folder / "made-large", 2 * few, 1080, 1920, seconds=3))
        name = videos.name if videos else "240p"
        cases = [
            (laid_out(name, folder / "small", files, clips), "auto", True),
            (laid_out(name, folder / "few", files, few), "fp32", every_command),
            (laid_out("1080p", folder / "large", large, few), "auto", every_command),
        ]
        print(f"Seconds, and in brackets the speed against the {BASELINE} and against {PLAIN}.\n")
        print(f"| Clips | Precision | Work | Through | {BASELINE} | {PLAIN} | learn | learn_fast |\n{'|---' * 8}|")
        for footage, precision, commands in cases:
            compare(footage, precision, baseline.resolve(), commands)


if __name__ == "__main__":
    typer.run(main)
