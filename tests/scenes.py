"""Clips cut from made-up recordings: a camera that pans over a scene with colours of its own."""

import numpy as np
from PIL import Image

from vidcl.seeding import stream


def cut(recording, part):
    """Six frames. Later parts of a recording are further along the pan, and no two are the same."""
    rng = stream("scene", recording)
    patches = rng.integers(20, 236, (5, 3), np.uint8)[rng.integers(0, 5, (6, 12))]
    scene = np.asarray(Image.fromarray(patches).resize((128, 48), Image.Resampling.BILINEAR))
    return [np.ascontiguousarray(scene[:, left : left + 64]) for left in range(3 * part, 3 * part + 6)]
