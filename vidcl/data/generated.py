"""Generated videos with classes that can be learnt, laid out like UCF-101. The demo and tests use them."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from vidcl.data.codecs import has_x264
from vidcl.data.preparation import prepare
from vidcl.data.sources import ucf101
from vidcl.data.store import STORE_FILE
from vidcl.files import sole_writer
from vidcl.progress import say
from vidcl.seeding import stream

HEIGHT, WIDTH, FRAMES = 64, 80, 24
_COLOURS = {"Red": (225, 50, 40), "Green": (50, 205, 70), "Blue": (60, 90, 240)}
_DIRECTIONS = {"Left": (-1, 0), "Right": (1, 0), "Up": (0, -1), "Down": (0, 1)}
CLASSES = {
    "shapes": ["RedDisc", "GreenBar", "BlueDisc", "RedBar", "GreenDisc", "BlueBar"],
    # A path that wraps around the picture makes every single frame equally likely in every class.
    "motion": list(_DIRECTIONS),
}
CLIPS_A_CLASS = {"shapes": (32, 12), "motion": (160, 25)}  # to train on, and to test on


def write_video(path: Path, frames: Iterable[np.ndarray], rate: int = 12) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        if has_x264():
            video = container.add_stream("libx264", rate, {"preset": "veryfast", "threads": "1"})
        else:  # FFmpeg's own encoder, at a like quality
            video = container.add_stream("mpeg4", rate, {"qmin": "3", "qmax": "3", "threads": "1"})
        for number, pixels in enumerate(frames):
            if number == 0:
                video.codec_context.height, video.codec_context.width = pixels.shape[:2]
            container.mux(
                video.encode(av.VideoFrame.from_ndarray(pixels, "rgb24").reformat(format="yuv420p", threads=1))
            )
        container.mux(video.encode(None))


def draw_clip(label: str, rng: np.random.Generator) -> list[np.ndarray]:
    texture = Image.fromarray(rng.integers(40, 130, (4, 5, 3), np.uint8))
    background = texture.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)
    size, scene = np.array([WIDTH, HEIGHT]), []
    if label in _DIRECTIONS:
        start, velocity = rng.random(2) * size, np.array(_DIRECTIONS[label]) * rng.uniform(2.2, 3)
        colour, radii = rng.integers(150, 256, 3), np.full(2, rng.uniform(10, 14))
    else:
        start, velocity = size / 2 + rng.uniform(-6, 6, 2), rng.uniform(-0.4, 0.4, 2)
        colour = np.array(_COLOURS[label.removesuffix("Disc").removesuffix("Bar")]) + rng.integers(-15, 15, 3)
        radii = np.array([1, 1] if label.endswith("Disc") else [1.5, 0.3]) * rng.uniform(11, 15)
    for time in range(FRAMES):
        frame = background.copy()
        for wrap in np.ndindex(3, 3):
            centre = (start + velocity * time) % size + (np.array(wrap) - 1) * size
            ImageDraw.Draw(frame).ellipse([*(centre - radii), *(centre + radii)], fill=tuple(colour.tolist()))
        scene.append(np.asarray(frame))
    return scene


def generate(kind: str, folder: Path, train: int, test: int) -> None:
    """Write `folder/videos/<class>/*.mp4` and the lists of `folder/splits`."""
    lists: dict[str, list[str]] = {"train": [], "test": []}
    for label in CLASSES[kind]:
        for number in range(train + test):
            name = f"{label}/v_{label}_g{number + 1:02d}_c01.mp4"
            write_video(folder / "videos" / name, draw_clip(label, stream(name)))
            lists["train" if number < train else "test"].append(name)
    (folder / "splits").mkdir(exist_ok=True)
    for part, names in lists.items():
        (folder / "splits" / f"{part}list01.txt").write_text("\n".join(names) + "\n")


def write_samples(folder: Path) -> None:
    """What the tutorial works on: two months of clips with one wrong label, clips to test on, and a long recording."""
    classes = {"red disc": "RedDisc", "green bar": "GreenBar", "blue disc": "BlueDisc"}

    def clip(name: str, *key: str | int) -> list[np.ndarray]:
        return draw_clip(classes[name], stream("samples", name, *key))

    for name, month in zip(classes, ("january", "january", "february"), strict=True):
        for part, count in ((month, 8), ("held-out", 3)):
            for number in range(1, count + 1):
                write_video(folder / part / name / f"{number}.mp4", clip(name, part, number))
    write_video(folder / "february" / "blue disc" / "misfiled.mp4", clip("red disc", "misfiled"))
    pause = [np.zeros((HEIGHT, WIDTH, 3), np.uint8)] * FRAMES
    scenes = (clip(name, "recording") + pause for name in ("red disc", "blue disc", "green bar"))
    write_video(folder / "recording.mp4", [frame for scene in (pause, *scenes) for frame in scene])


def ensure_store(kind: str, root: Path) -> None:
    if (root / STORE_FILE).is_file():
        return
    source = root.with_name(f"{root.name}-source")
    say(f"Generating videos in {source}.")
    with sole_writer(source):
        generate(kind, source, *CLIPS_A_CLASS[kind])
        manifest = ucf101.read(source / "videos", source / "splits")
        manifest.source, manifest.split_name = f"generated {kind}", "generated"
        prepare(manifest, root)
