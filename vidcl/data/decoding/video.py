"""Decoding chosen frames of a video with PyAV, as a player shows them.

Nothing here seeks, because seeking returns wrong frames in some containers. Packets are always read
in order; where they can be trusted, those that no chosen frame depends on are not decoded.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import av
import numpy as np

from vidcl.data.decoding.container import Packets, frame_rate, is_mirrored, list_packets, open_video
from vidcl.data.decoding.geometry import MAX_VIDEO_PIXELS, check_size, fitted
from vidcl.data.decoding.timeline import Request, choose
from vidcl.errors import InputError

T = TypeVar("T")


class _Display:
    """Converts frames to upright RGB with square pixels, all of the first frame's size."""

    def __init__(self, stream: av.VideoStream, short_side: int | None) -> None:
        self._aspect = float(stream.sample_aspect_ratio or 1)
        self._short_side = short_side
        self._converter = av.video.reformatter.VideoReformatter()
        self._size: tuple[int, int] | None = None
        self._turns, self._mirrored = 0, False

    def __call__(self, frame: av.VideoFrame) -> np.ndarray:
        if self._size is None:
            width = max(round(frame.width * self._aspect), 1)
            check_size(width, frame.height, MAX_VIDEO_PIXELS)
            self._size = fitted(width, frame.height, self._short_side)
            self._turns, self._mirrored = round(frame.rotation / 90) % 4, is_mirrored(frame)
        rgb = self._converter.reformat(frame, *self._size, "rgb24", src_color_range=frame.color_range, threads=1)
        return np.ascontiguousarray(np.rot90(rgb.to_ndarray()[:: -1 if self._mirrored else 1], self._turns))


def read_video(path: Path, request: Request, keep: Callable[[np.ndarray], T]) -> tuple[dict[int, T], np.ndarray]:
    """`keep` of each chosen frame by its number, and the times of all frames."""
    packets = list_packets(path, request.heartbeat)
    wanted = _wanted(packets.times, request)
    if packets.exact:
        try:
            kept = _read_needed(path, packets, wanted, request, keep)
            if len(kept) == len(wanted):
                return kept, packets.times
        except InputError:
            pass  # a wrongly flagged key frame; reading in full tells whether the file is really damaged
    kept, times = _read_all(path, wanted, request, keep)
    if not (wanted := _wanted(times, request)) <= kept.keys():  # packets were not one a frame
        kept, times = _read_all(path, wanted, request, keep)
    return kept, times


def _wanted(times: np.ndarray, request: Request) -> set[int]:
    return set(np.concatenate(choose(times, request)).tolist())


def _read_all(
    path: Path, wanted: set[int], request: Request, keep: Callable[[np.ndarray], T]
) -> tuple[dict[int, T], np.ndarray]:
    kept: dict[int, T] = {}
    times: list[float | None] = []
    with open_video(path) as (container, stream):
        display, rate = _Display(stream, request.short_side), frame_rate(stream)
        for packet in container.demux(stream):
            try:
                frames = packet.decode()
            except av.InvalidDataError:
                if times:
                    raise
                continue  # a recording may start between key frames
            for frame in frames:
                if len(times) in wanted:
                    kept[len(times)] = keep(display(frame))
                times.append(frame.time)
                request.heartbeat()
    if not times:
        raise InputError("no frame can be decoded")
    shown = np.arange(len(times)) / rate if None in times else np.sort(np.array(times))
    return kept, shown - shown[0]


def _read_needed(
    path: Path, packets: Packets, wanted: set[int], request: Request, keep: Callable[[np.ndarray], T]
) -> dict[int, T]:
    numbers = {int(packets.stamps[packets.shown[number]]): number for number in wanted}
    needed = _needed_packets(packets, packets.shown[sorted(wanted)])
    kept = {}
    with open_video(path) as (container, stream):
        display, decoder = _Display(stream, request.short_side), stream.codec_context

        def frames() -> Iterator[av.VideoFrame]:
            filled = (packet for packet in container.demux(stream) if packet.size)
            for position, packet in zip(range(len(needed) - 1), filled, strict=False):
                request.heartbeat()
                if needed[position]:
                    if decoder.name == "h264":
                        decoder.skip_frame = "DEFAULT" if packet.pts in numbers else "NONREF"
                    yield from decoder.decode(packet)
                    if not needed[position + 1]:
                        yield from decoder.decode(None)
                        decoder.flush_buffers()

        for frame in frames():
            if frame.pts in numbers and not frame.is_corrupt:
                kept[numbers[frame.pts]] = keep(display(frame))
    return kept


def _needed_packets(packets: Packets, targets: np.ndarray) -> np.ndarray:
    """A mask from each target's key frame to the target, ending one packet after the last target."""
    keys = np.union1d([0], np.flatnonzero(packets.keys))
    needed = np.zeros(targets.max(initial=-1) + 2, bool)
    for target in targets:
        key = np.searchsorted(keys, target, "right") - 1
        if key and packets.stamps[keys[key]] > packets.stamps[target]:
            key -= 1  # in an open GOP, a frame shown before its key frame also needs the previous GOP
        needed[keys[key] : target + 1] = True
    return needed
