"""What a small copy of each frame tells without a network: whether it is blank, has moved, or follows a cut."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np
from PIL import Image

from vidcl.data.decoding.playing import Sample

SIZE = 64, 48  # averaging so many pixels into each cell removes a sensor's noise
BLANK_LEVELS = 2.0  # a blank picture has no two cells further apart, of 255
# A cell has changed when it is off by this share of the picture's contrast, so that night footage counts too.
CHANGE_SHARE, LEAST_CHANGE_LEVELS = 0.12, 2.0
# Compression shifts cells by a few levels at each key frame, and by more in a bright picture.
SHIFT_SHARE, MOST_SHIFT_LEVELS = 0.1, 6.0
LEAST_CHANGED_CELLS = 2
# Cameras print the time along the top or the bottom edge. A few changed cells there are no movement.
CLOCK_ROWS, CLOCK_CELLS = 6, 30
# A cut changes the colours by this share of the contrast, and by so many times more than the steps about it do.
CUT_SHARE, CUT_RATIO, CUT_NEIGHBOURS = 0.25, 2.5, 2


@dataclass
class Look:
    sample: Sample
    blank: bool
    moved: bool  # since the last frame that did, so that slow movement adds up
    step: float  # how far its colours are from those of the frame before, as a share of their contrast
    cut: bool = False


def looks(samples: Iterable[Sample]) -> Iterator[Look]:
    """A look at each of some consecutive samples. It comes `CUT_NEIGHBOURS` samples late."""
    around: deque[Look | None] = deque([None] * 2 * CUT_NEIGHBOURS, maxlen=2 * CUT_NEIGHBOURS + 1)
    for newest in chain(_compared(samples), [None] * CUT_NEIGHBOURS):
        around.append(newest)
        if look := around[CUT_NEIGHBOURS]:
            usual = max((other.step for other in around if other and other is not look), default=0.0)
            look.cut = look.step > max(CUT_SHARE, CUT_RATIO * usual)
            yield look


class _Thumbnail:
    def __init__(self, pixels: np.ndarray) -> None:
        self.pixels = pixels
        small = np.asarray(Image.fromarray(pixels).resize(SIZE, Image.Resampling.BOX))
        self.colours = np.ascontiguousarray(small.transpose(2, 0, 1), np.float32)
        grey = self.colours.mean(0)
        self.contrast, self.blank = float(grey.std()), bool(np.ptp(grey) <= BLANK_LEVELS)
        self.shift = min(SHIFT_SHARE * float(grey.mean()), MOST_SHIFT_LEVELS)
        # Each quarter's levels in order of size. Movement hardly changes them, and a cut does.
        quarters = self.colours.reshape(3, 2, SIZE[1] // 2, 2, SIZE[0] // 2).swapaxes(2, 3)
        self.levels = np.sort(quarters.reshape(12, -1))

    def differs(self, other: "_Thumbnail") -> bool:
        levels = max(CHANGE_SHARE * self.contrast, self.shift, LEAST_CHANGE_LEVELS)
        changed = (np.abs(self.colours - other.colours).max(0) > levels).sum(1)
        inner = changed[CLOCK_ROWS:-CLOCK_ROWS].sum()
        return bool(inner >= LEAST_CHANGED_CELLS or changed.sum() > CLOCK_CELLS)

    def step_from(self, other: "_Thumbnail") -> float:
        return float(np.abs(self.levels - other.levels).mean()) / max(self.contrast, other.contrast, BLANK_LEVELS)


def _compared(samples: Iterable[Sample]) -> Iterator[Look]:
    before = at_rest = None
    for sample in samples:
        now = before if before and before.pixels is sample.pixels else _Thumbnail(sample.pixels)
        moved = at_rest is not None and now.differs(at_rest)
        yield Look(sample, now.blank, moved, now.step_from(before or now))
        before, at_rest = now, now if moved else at_rest or now
