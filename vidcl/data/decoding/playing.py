"""Reading a video of any length in one pass, with only a few frames in memory at a time."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from math import ceil, inf
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from vidcl.data.decoding.container import Packets, clock_may_jump, frame_rate, list_packets, open_video
from vidcl.data.decoding.display import Display
from vidcl.data.decoding.jobs import Job, Outcome, Settings, code_frame, join_frames
from vidcl.data.decoding.timeline import Clock, Request, choose
from vidcl.data.decoding.video import read_needed, whole_frames
from vidcl.errors import InputError

FRAMES_AHEAD = 16  # decoded by a thread while the caller works on earlier ones
_SLACK = 1e-4  # seconds; far more than the rounding of a clock, and far less than a frame


class Sample(NamedTuple):
    """The picture that is on screen at `tick / rate` seconds. A frame that is held gives the same array again."""

    tick: int
    pixels: np.ndarray
    late: bool = False  # a live source has run on, so the caller should hurry


def sample_file(path: Path, packets: Packets, rate: float, short_side: int | None) -> Iterator[Sample]:
    """The file's picture, `rate` times a second."""
    moments = np.arange(ceil((packets.timeline.duration - _SLACK) * rate)) / rate
    numbers = np.searchsorted(packets.times, moments + _SLACK, "right") - 1
    for tick, pixels in enumerate(_frames(path, packets, numbers, short_side)):
        yield Sample(tick, pixels)


def play_job(job: Job, settings: Settings) -> Generator[Outcome, None, None]:
    """What `run_job` gives, one at a time and without digests, for spans that follow one another within a video.

    If the video turns out to be damaged, the last outcome has the cause.
    """
    try:
        packets = list_packets(job.path, lambda: None)
        chosen = choose(packets.timeline, Request(job.spans, settings.frames, settings.short_side))
        frames = _frames(job.path, packets, np.concatenate(chosen), settings.short_side)
        for numbers in chosen:
            coded = [code_frame(pixels, settings, of_image=False) for pixels in islice(frames, len(numbers))]
            yield Outcome(join_frames(coded))
    except (InputError, OSError) as error:
        yield Outcome(cause=str(error))


def on_screen(
    timed: Iterable[tuple[float, av.VideoFrame | None]],
    moments: Iterable[float],
    display: Callable[[av.VideoFrame], np.ndarray],
) -> Iterator[np.ndarray]:
    """The picture at each moment. A frame is on screen from its time until the next one's, and None ends the last."""
    waiting = iter(moments)
    moment, shown = next(waiting, inf), None
    for time, frame in timed:
        pixels = None
        while shown is not None and moment + _SLACK < time:
            pixels = display(shown) if pixels is None else pixels
            yield pixels
            moment = next(waiting, inf)
        if moment == inf:
            return
        shown = frame


def _frames(path: Path, packets: Packets, numbers: np.ndarray, short_side: int | None) -> Iterator[np.ndarray]:
    """The frames of those `numbers`, which never fall. Damage raises an InputError when it is reached."""
    return _in_background(_decode(path, packets, numbers, short_side))


def _decode(
    path: Path, packets: Packets, numbers: np.ndarray, short_side: int | None
) -> Generator[np.ndarray, None, None]:
    done = 0
    if packets.exact:
        with suppress(InputError):  # as in `read_video`, decoding everything tells whether the file is really damaged
            for number, pixels in read_needed(path, packets, set(numbers.tolist()), short_side, lambda: None):
                if number > numbers[done]:
                    break
                while numbers[done] == number:
                    yield pixels
                    if (done := done + 1) == len(numbers):
                        return
    with open_video(path) as (container, stream):
        timed = _timed_frames(container, stream, packets)
        yield from on_screen(timed, packets.times[numbers[done:]], Display(stream, short_side))


def _timed_frames(
    container: av.container.InputContainer, stream: av.VideoStream, packets: Packets
) -> Iterator[tuple[float, av.VideoFrame | None]]:
    clock, frame = Clock(1 / frame_rate(stream), clock_may_jump(container)), None
    for frame in whole_frames(container, stream, packets, lambda: None):
        yield clock(frame.time, frame.key_frame), frame
    if frame is None:
        raise InputError("no frame can be decoded")
    yield inf, None


def _in_background(frames: Generator[np.ndarray, None, None]) -> Iterator[np.ndarray]:
    with closing(frames), ThreadPoolExecutor(1, "vidcl-playing") as thread:
        coming = deque(thread.submit(next, frames, None) for _ in range(FRAMES_AHEAD))
        try:
            while (pixels := coming.popleft().result()) is not None:
                coming.append(thread.submit(next, frames, None))
                yield pixels
        finally:
            thread.shutdown(cancel_futures=True)
