"""Decoding with decord, for the kinds of video that it is known to read rightly."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import numpy as np

from vidcl.data.decoding.container import Packets, list_packets, open_video
from vidcl.data.decoding.display import BT601, FULL_RANGE, colour_matrix, is_mirrored
from vidcl.data.decoding.geometry import fitted
from vidcl.data.decoding.timeline import Request, Timeline, choose
from vidcl.errors import InputError, import_extra

T = TypeVar("T")
_BT601_PAL = 5


def _check_supported(path: Path, packets: Packets) -> tuple[int, int]:
    """The frame size. decord reads the refused kinds without an error, and wrongly."""
    with open_video(path) as (container, stream):
        frame = next(container.decode(stream))
        codec, gaps = stream.codec_context.codec.canonical_name, np.diff(packets.times)
        refused = {
            f"{codec} in {container.format.long_name}": not packets.exact or codec != "h264",
            f"the pixel format {frame.format.name}": frame.format.name != "yuv420p",
            "an edit list": len(packets.shown) != len(packets.stamps),
            "a variable frame rate": len(gaps) > 0 and gaps.max() > 1.5 * gaps.min(),
            "rotation or mirroring": frame.rotation != 0 or is_mirrored(frame),
            "non-square pixels": (stream.sample_aspect_ratio or 1) != 1,
            "several video streams": len(container.streams.video) > 1,
            "interlacing": frame.interlaced_frame,
            "colours other than BT.601": colour_matrix(frame) not in (BT601, _BT601_PAL),
            "full-range colours": frame.color_range == FULL_RANGE,
        }
    for kind, applies in refused.items():
        if applies:
            raise InputError(f"decord is not trusted with {kind}; use --decoder pyav")
    return frame.width, frame.height


def read_video(path: Path, request: Request, keep: Callable[[np.ndarray], T]) -> tuple[dict[int, T], Timeline]:
    packets = list_packets(path, request.heartbeat)
    width, height = fitted(*_check_supported(path, packets), request.short_side)
    decord = import_extra("decord", "decord")
    reader = decord.VideoReader(str(path.absolute()), width=width, height=height, num_threads=1)
    if len(reader) != len(packets.times):
        raise InputError("decord miscounts its frames; use --decoder pyav")
    kept = {}
    for number in np.unique(np.concatenate(choose(packets.timeline, request))).tolist():
        kept[number] = keep(reader[number].asnumpy())
        request.heartbeat()
    return kept, packets.timeline
