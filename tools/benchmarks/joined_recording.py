"""How well `detect` finds clips of UCF-101 in a recording that is joined from them.

    python tools/benchmarks/joined_recording.py UCF_FOLDER [--validation] [--model MODEL]

The folder holds <class>/v_<class>_gNN_cNN files. Every third class stays unlearnt. Groups 8 to 25 are learnt, and the
recording is joined from groups 1 to 7, which are the test side of split 1. With --validation, groups 8 to 13 make the
recording instead, and are not learnt.
"""

import argparse
import csv
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from vidcl import Learner
from vidcl.cli.event_printing import print_event_scores
from vidcl.data.decoding.container import list_packets
from vidcl.data.decoding.kinds import is_video
from vidcl.data.decoding.playing import sample_file
from vidcl.data.generated import write_video
from vidcl.seeding import stream

RATE, HEIGHT, WIDTH = 25, 240, 320


def group(path: Path) -> int:
    return int(re.findall(r"_g(\d+)_", path.name)[0])


def one_a_group(paths: list[Path], rng: np.random.Generator) -> list[Path]:
    """A clip of each source video, in a random order."""
    chosen = list(
        {(path.parent, group(path)): path for path in map(paths.__getitem__, rng.permutation(len(paths)))}.values()
    )
    return [chosen[number] for number in rng.permutation(len(chosen))]


def frames_of(path: Path) -> list[np.ndarray]:
    samples = sample_file(path, list_packets(path, lambda: None), RATE, None)
    return [np.asarray(Image.fromarray(sample.pixels).resize((WIDTH, HEIGHT))) for sample in samples]


def join(clips: list[Path], learnt: set[str], folder: Path, seed: int = 0) -> Path:
    """Write the recording, and return its list of segments. A third of the clips are followed by a blank stretch."""
    rng, rows = stream("joined recording", seed), []

    def frames() -> Iterator[np.ndarray]:
        count, before = 0, ""
        for path in one_a_group(clips, rng):
            label, own = path.parent.name, frames_of(path)
            if label == before or rng.random() < 1 / 3:  # two clips of a class in a row would be one event
                blank = np.full((HEIGHT, WIDTH, 3), rng.choice([0, 128, 255]), np.uint8)
                yield from [blank] * (length := int(rng.integers(2 * RATE, 6 * RATE)))
                count += length
            if label in learnt:
                rows.append(("joined.mp4", label, count / RATE, (count + len(own)) / RATE))
            yield from own
            count, before = count + len(own), label

    write_video(folder / "joined.mp4", frames(), RATE)
    with (folder / "segments.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "start", "end"), *rows])
    return folder / "segments.csv"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clips", type=Path)
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--model", type=Path, help="a model that has learnt just those clips, to save the time")
    arguments = parser.parse_args()
    clips = sorted(filter(is_video, arguments.clips.absolute().glob("*/*")))
    classes = sorted({path.parent.name for path in clips})
    learnt = set(classes) - set(classes[2::3])
    joined = range(8, 14) if arguments.validation else range(1, 8)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if arguments.model:
            learner = Learner.load(arguments.model)
        else:
            taught = [path for path in clips if path.parent.name in learnt and group(path) >= joined.stop]
            with (folder / "taught.csv").open("w", newline="") as file:
                csv.writer(file).writerows([("path", "label"), *((path, path.parent.name) for path in taught)])
            (learner := Learner()).learn(folder / "taught.csv")
        segments = join([path for path in clips if group(path) in joined], learnt, folder)
        print_event_scores(learner.evaluate_events(segments))


if __name__ == "__main__":
    main()
