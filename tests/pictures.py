"""Numbered pictures: the frames of a panning camera, and unrelated photos."""

import numpy as np
from PIL import Image


def scene(seed, width=64, height=48):
    """Smooth patches in a few colours of the scene's own."""
    rng = np.random.default_rng(seed)
    patches = rng.integers(0, 256, (4, 3), np.uint8)[rng.integers(0, 4, (height // 12, width // 12))]
    return (
        Image.fromarray(patches).resize((width // 4, height // 4), 0).resize((width, height), Image.Resampling.BILINEAR)
    )


def frames(count, step=1, seed=0):
    """The camera moves `step` pixels a frame, of a picture 64 wide."""
    view = scene(seed, 64 + count * step)
    return [view.crop((number * step, 0, number * step + 64, 48)) for number in range(count)]


def photos(count, seed=0):
    return [scene([seed, number, 1]) for number in range(count)]


def save_all(pictures, folder, pattern="{:04d}.png", **options):
    folder.mkdir(parents=True, exist_ok=True)
    for number, picture in enumerate(pictures, 1):
        picture.save(folder / pattern.format(number), **options)
    return folder
