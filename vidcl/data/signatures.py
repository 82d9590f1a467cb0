"""A short code for the scene that a clip shows. Clips of one recording have codes that lie close together.

Models store these codes, so a change to how they are made is a change to a stored format.
"""

import hashlib
from functools import cache

import numpy as np
from PIL import Image

from vidcl.data.clips import Clips
from vidcl.data.sampling import spread_frames

WIDTH = 512  # bytes a signature
ZERO, UNIT = 128, 400  # a byte is ZERO + UNIT * a coordinate; no byte of a real signature is 0
FRAMES, SIDE = 4, 32  # the thumbnails that a clip is reduced to

# Colours are counted apart in the top, the middle and the bottom of the picture.
BANDS, BRIGHTNESSES, TINTS = 3, 8, 25
COLOUR_BINS = BANDS * BRIGHTNESSES * TINTS**2
BLACK = 16  # darker pixels are often bars, which unrelated videos share
RICH_PALETTE = 150  # this many colours give the palette its whole share
PALETTE_SHARE = 0.8

GRID = 8  # the layout is measured between the cells of this grid
LAYOUT_STEPS = 2 * GRID * (GRID - 1) * 3
PLACES = 8  # how many of the signature's coordinates each feature is added to

# Unrelated photos are often alike, and so are grey videos. Their signatures are longer, so must agree better.
PHOTO_STRETCH, GREY_STRETCH = 1.7, 1.15

_CHROMA = np.clip((np.arange(256) - 128) / 90, -0.999, 0.999)
_TINT = ((np.sign(_CHROMA) * abs(_CHROMA) ** 0.7 + 1) / 2 * TINTS).astype(np.intp)  # finer near grey
_BAND = (np.arange(SIDE) * BANDS // SIDE)[:, None]


def signatures(clips: Clips) -> np.ndarray:
    """uint8 [N, WIDTH], from a few stored frames of each clip. A signature is a hash, and shows no picture."""
    codes = np.zeros((len(clips), WIDTH), np.uint8)
    for number in range(len(clips)):
        source, row = clips.locate(number)
        stored = clips.stored_frames(number)
        frames = source.decode(row, stored[spread_frames(len(stored), FRAMES)])
        codes[number] = _signature(np.stack([_thumbnail(frame) for frame in frames]))
    return codes


def _thumbnail(frame: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(frame).resize((SIDE, SIDE), Image.Resampling.BOX).convert("YCbCr"))


def _signature(thumbnails: np.ndarray) -> np.ndarray:
    bins, palette = _palette(thumbnails)
    # All grey or dark footage has much the same few colours, so there the layout must decide.
    richness = min(1, palette.sum() ** 2 / RICH_PALETTE)
    share = PALETTE_SHARE * richness
    features = np.concatenate([bins, COLOUR_BINS + np.arange(LAYOUT_STEPS)])
    values = np.concatenate([share**0.5 * palette, (1 - share) ** 0.5 * _layout(thumbnails)])
    places, signs = _projection()
    code = _unit(np.bincount(places[features].ravel(), (signs[features] * values[:, None]).ravel(), WIDTH))
    stretch = PHOTO_STRETCH if len(thumbnails) == 1 else 1 + (GREY_STRETCH - 1) * (1 - richness)
    return np.rint(ZERO + UNIT * stretch * code).clip(1, 255)


def _palette(thumbnails: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The colour bins that occur, and their weights. These survive a pan or a zoom."""
    luma, blue, red = np.moveaxis(thumbnails, -1, 0)
    bins = ((_BAND * BRIGHTNESSES + luma // (256 // BRIGHTNESSES)) * TINTS + _TINT[blue]) * TINTS + _TINT[red]
    counts = np.bincount(bins.ravel(), np.where(luma < BLACK, 0.02, 1).ravel())
    present = np.flatnonzero(counts > 0)
    return present, _unit(counts[present] ** 0.4)  # the power keeps a large wall from hiding the rest


def _layout(thumbnails: np.ndarray) -> np.ndarray:
    """The steps in mean colour between neighbouring cells. These survive a change of exposure."""
    side = SIDE // GRID
    rows = thumbnails.reshape(-1, GRID, side, SIDE * 3).sum((0, 2), np.int64)
    cells = rows.reshape(GRID, GRID, side, 3).sum(2) * (1, 2, 2)  # chroma varies less than brightness
    steps = np.concatenate([np.diff(cells, axis=0).ravel(), np.diff(cells, axis=1).ravel()])
    return _unit(np.sign(steps) * np.sqrt(abs(steps)))


def _unit(vector: np.ndarray) -> np.ndarray:
    return vector / (np.sqrt(vector @ vector) or 1)


@cache
def _projection() -> tuple[np.ndarray, np.ndarray]:
    """A sparse random projection, which keeps distances. Unlike NumPy's generators, a hash never changes."""
    noise = hashlib.shake_256(b"vidcl signature").digest(2 * PLACES * (COLOUR_BINS + LAYOUT_STEPS))
    signs, places = np.divmod(np.frombuffer(noise, "<u2").reshape(-1, PLACES) % (2 * WIDTH), WIDTH)
    return places, 2 * signs.astype(np.int8) - 1
