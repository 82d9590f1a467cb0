"""The choices that a user has in detection."""

from dataclasses import dataclass
from math import ceil, lcm

from vidcl.errors import InputError

LEAST_FRAMES_A_WINDOW = 32
STEPS_A_WINDOW = 4
WINDOW_LIMITS = 0.5, 120.0


@dataclass(frozen=True)
class Detecting:
    window: float = 4.0  # seconds that the model sees at a time
    min_length: float = 1.0  # seconds; a shorter event is not reported
    threshold: float = 0.5  # how likely it must be that one of the classes is occurring

    def __post_init__(self) -> None:
        if not WINDOW_LIMITS[0] <= self.window <= WINDOW_LIMITS[1]:
            raise InputError("The window must be from {:g} to {:g} seconds long.".format(*WINDOW_LIMITS))
        if not (self.min_length >= 0 and 0 <= self.threshold <= 1):
            raise InputError("The least length of an event cannot be negative, and the threshold is from 0 to 1.")


def ticks_a_window(segments: int) -> int:
    """How many samples a window spans: a whole number for each of the model's segments, and for each step."""
    unit = lcm(segments, STEPS_A_WINDOW)
    return unit * ceil(LEAST_FRAMES_A_WINDOW / unit)
