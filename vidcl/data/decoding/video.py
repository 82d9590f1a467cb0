"""Decoding chosen frames of a video with PyAV, as a player shows them.

Nothing here seeks, because seeking returns wrong frames in some containers. Packets are always read
in order; where they can be trusted, those that no chosen frame depends on are not decoded.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import av
import numpy as np

from vidcl.data.decoding.container import Packets, clock_may_jump, frame_rate, list_packets, open_video
from vidcl.data.decoding.display import Display
from vidcl.data.decoding.timeline import Request, Timeline, choose, without_jumps
from vidcl.errors import InputError

T = TypeVar("T")


def read_video(path: Path, request: Request, keep: Callable[[np.ndarray], T]) -> tuple[dict[int, T], Timeline]:
    """`keep` of each chosen frame by its number, and the times of all frames."""
    packets = list_packets(path, request.heartbeat)
    wanted = _wanted(packets.timeline, request)
    if packets.exact:
        try:
            needed = read_needed(path, packets, wanted, request.short_side, request.heartbeat)
            kept = {number: keep(pixels) for number, pixels in needed}
            if len(kept) == len(wanted):
                return kept, packets.timeline
        except InputError:
            pass  # a wrongly flagged key frame; reading in full tells whether the file is really damaged
    kept, timeline = _read_all(path, packets, wanted, request, keep)
    if not (wanted := _wanted(timeline, request)) <= kept.keys():  # packets were not one a frame
        kept, timeline = _read_all(path, packets, wanted, request, keep)
    return kept, timeline


def _wanted(timeline: Timeline, request: Request) -> set[int]:
    return set(np.concatenate(choose(timeline, request)).tolist())


def _read_all(
    path: Path, packets: Packets, wanted: set[int], request: Request, keep: Callable[[np.ndarray], T]
) -> tuple[dict[int, T], Timeline]:
    kept: dict[int, T] = {}
    stamps: list[float | None] = []
    keys: list[bool] = []
    with open_video(path) as (container, stream):
        display = Display(stream, request.short_side)
        for number, frame in enumerate(whole_frames(container, stream, packets, request.heartbeat)):
            if number in wanted:
                kept[number] = keep(display(frame))
            stamps.append(frame.time)
            keys.append(frame.key_frame)
        if not stamps:
            raise InputError("no frame can be decoded")
        times = np.arange(len(stamps)) / frame_rate(stream) if None in stamps else np.array(stamps)
        if clock_may_jump(container):
            times = without_jumps(times, np.array(keys))
    listed = packets.timeline
    timeline = Timeline.of(np.sort(times), listed.end - listed.times[-1])
    return kept, replace(timeline, listed_end=listed.end)


def whole_frames(
    container: av.container.InputContainer, stream: av.VideoStream, packets: Packets, heartbeat: Callable[[], None]
) -> Iterator[av.VideoFrame]:
    """Every frame from the first whole one. Before it, some decoders fail and others paint on grey."""
    started = False
    # H.264's decoder holds such frames back itself, and its streams may have no key frame to wait for.
    wait_for_key = packets.starts_between_key_frames and stream.codec_context.name != "h264"
    for packet in container.demux(stream):
        heartbeat()
        try:
            frames = packet.decode()
        except av.FFmpegError:
            if started:
                raise
            continue
        for frame in frames:
            started = started or frame.key_frame or not wait_for_key
            if started:
                yield frame


def read_needed(
    path: Path, packets: Packets, wanted: set[int], short_side: int | None, heartbeat: Callable[[], None]
) -> Iterator[tuple[int, np.ndarray]]:
    """The wanted frames with their numbers, in order, where `packets.exact`. A damaged frame is left out."""
    numbers = {int(packets.stamps[packets.shown[number]]): number for number in wanted}
    needed = _needed_packets(packets, packets.shown[sorted(wanted)])
    with open_video(path) as (container, stream):
        display, decoder = Display(stream, short_side), stream.codec_context

        def frames() -> Iterator[av.VideoFrame]:
            filled = (packet for packet in container.demux(stream) if packet.size)
            for position, packet in zip(range(len(needed) - 1), filled, strict=False):
                heartbeat()
                if needed[position]:
                    if decoder.name == "h264":
                        decoder.skip_frame = "DEFAULT" if packet.pts in numbers else "NONREF"
                    yield from decoder.decode(packet)
                    if not needed[position + 1]:
                        yield from decoder.decode(None)
                        decoder.flush_buffers()

        for frame in frames():
            if frame.pts in numbers and not frame.is_corrupt:
                yield numbers[frame.pts], display(frame)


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
