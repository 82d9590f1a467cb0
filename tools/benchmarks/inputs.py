"""The benchmark's inputs, all generated."""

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
        """Textures that drift, and so cost about as much to code as camera footage does."""
        if (self.folder / "videos").is_dir():  # an earlier part made them
            return self.folder / "videos"
        for label, number in np.ndindex(CLASSES, self.clips + self.clips // 4):
            coarse = stream(label, number).integers(0, 256, (self.height // 10, self.width // 5, 3), np.uint8)
            texture = np.asarray(
                Image.fromarray(coarse).resize((2 * self.width, self.height), Image.Resampling.BICUBIC)
            )
            frames = (np.roll(texture, label * time, 1)[:, : self.width] for time in range(120))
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
