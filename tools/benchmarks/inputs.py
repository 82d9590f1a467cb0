"""The benchmark's inputs, all generated."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from vidcl.data.generated import write_video
from vidcl.data.manifest import Manifest, Row
from vidcl.data.preparation import prepare
from vidcl.data.sources.own import read_folder
from vidcl.seeding import stream

CLASSES = 4
NOISE_LEVELS = 30


def drifting_texture(
    rng: np.random.Generator, height: int, width: int, speed: int, frames: int
) -> Iterator[np.ndarray]:
    """Frames that cost about as much to code as camera footage does."""
    coarse = rng.integers(0, 256, (height // 10, width // 5, 3), np.uint8)
    texture = np.asarray(Image.fromarray(coarse).resize((2 * width, height), Image.Resampling.BICUBIC))
    return (np.roll(texture, speed * time, 1)[:, :width] for time in range(frames))


def repeated_videos(folder: Path, count: int, height: int, width: int, seconds: int) -> Path:
    """Two class folders of H.264 at 30 frames a second, with a sensor's noise, as a phone records it.

    Coding is slow, so each class has one video. Its copies differ in their padding, and so count as other clips.
    """
    for label in range(2):
        rng = stream("repeated", label)
        noise = rng.integers(0, NOISE_LEVELS, (7, height, width, 1), np.uint8)
        frames = drifting_texture(rng, height, width, speed=label + 1, frames=30 * seconds)
        first = folder / f"class{label}" / "first.mp4"
        write_video(first, (frame // 2 + noise[time % len(noise)] for time, frame in enumerate(frames)), 30)
        for number in range(1, count // 2):
            padding = (12).to_bytes(4) + b"free" + number.to_bytes(4)  # a box that players pass over
            first.with_stem(str(number)).write_bytes(first.read_bytes() + padding)
    return folder


@dataclass
class Size:
    name: str
    folder: Path
    height: int
    width: int
    clips: int  # training clips a class; there is a quarter as many test clips
    video_settings: dict[str, Any]
    image_settings: dict[str, Any]

    @cached_property
    def videos(self) -> Path:
        if (self.folder / "videos").is_dir():  # an earlier part made them
            return self.folder / "videos"
        for label, number in np.ndindex(CLASSES, self.clips + self.clips // 4):
            frames = drifting_texture(stream(label, number), self.height, self.width, speed=label, frames=120)
            split = "train" if number < self.clips else "test"
            write_video(self.folder / "videos" / split / f"class{label}" / f"{number}.mp4", frames, 25)
        return self.folder / "videos"

    @cached_property
    def video_store(self) -> Path:
        return prepare(read_folder(self.videos), self.folder / "video-store").path.parent

    @property
    def clip_settings(self) -> dict[str, Any]:
        """Overrides of the main config for two short tasks on `video_store`."""
        run = {"data.root": str(self.video_store), "data.tasks": 2, "train.epochs": 1, "train.batch_size": 8}
        return self.video_settings | run | {"model.pretrained": False, "memory.size": 8}

    @cached_property
    def image_store(self) -> Path:
        return image_store(self.folder / "image-store", CLASSES, 32 * CLASSES, side=32)


def image_store(out: Path, classes: int, count: int, side: int) -> Path:
    pixels = stream(count).integers(0, 256, (count + 2 * classes, side, side, 3), np.uint8)
    rows = [
        Row(str(n), str(n % classes), "train" if n < count else "test", str(n), pixels=image)
        for n, image in enumerate(pixels)
    ]
    prepare(Manifest("generated", "generated", [str(label) for label in range(classes)], rows), out).close()
    return out


def sizes(folder: Path) -> dict[str, Size]:
    small = {"model.backbone": "slim_resnet18", "model.size": 32}
    return {
        "small": Size("small", folder / "small", 64, 80, 8, small, small),
        "large": Size("large", folder / "large", 240, 320, 8, {}, {}),
    }
