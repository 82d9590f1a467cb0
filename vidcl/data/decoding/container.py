"""Opening a video and listing its packets, which takes no decoding."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np

from vidcl.data.decoding.geometry import MAX_HOURS, MAX_VIDEO_PIXELS, check_size
from vidcl.errors import InputError

# Playlists and the like are left out: they would have FFmpeg open other files or the network.
_FORMATS = "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,asf,ogg,gif,mxf,dv,h264,hevc,m4v,ivf,yuv4mpegpipe,nut"
_OPTIONS = {"format_whitelist": _FORMATS, "protocol_whitelist": "file"}
# Before version 19, PyAV refuses a file whose tags are not UTF-8, unless told otherwise.
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
_STATES_ITS_LENGTH = ("mov", "matroska", "avi")


@contextmanager
def open_video(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """The container and its main stream. FFmpeg's errors in the block become InputErrors."""
    try:
        with av.open(str(path.absolute()), options=_OPTIONS, **_ANY_TAGS) as container:
            stream = _main_stream(container)
            stream.codec_context.thread_count = 1  # files are read in parallel instead
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(f"not a readable video: damaged, or unfinished ({error.strerror})") from error


def _main_stream(container: av.container.InputContainer) -> av.VideoStream:
    flags = av.stream.Disposition
    streams = [s for s in container.streams.video if s.codec_context and not s.disposition & flags.attached_pic]
    if not streams:
        raise InputError("no video stream")
    stream = max(
        streams, key=lambda s: (bool(s.disposition & flags.default), s.codec_context.width * s.codec_context.height)
    )
    check_size(stream.codec_context.width, stream.codec_context.height, MAX_VIDEO_PIXELS)
    if (container.duration or 0) / av.time_base > MAX_HOURS * 3600:
        raise InputError(f"longer than the limit of {MAX_HOURS} hours")
    return stream


@dataclass(frozen=True)
class Packets:
    """A stream's packets in decoding order."""

    stamps: np.ndarray
    keys: np.ndarray
    shown: np.ndarray  # the packets that a player shows, in the order in which it does
    times: np.ndarray  # of those, in seconds from the first
    # One packet is one frame with a true time stamp, so whole runs of packets can be passed over.
    exact: bool


def list_packets(path: Path, heartbeat: Callable[[], None]) -> Packets:
    with open_video(path) as (container, stream):
        rows, reached, corrupt = [], dict[int, int](), False
        for packet in container.demux():
            if not packet.size:
                continue
            stamp, index = packet.pts, packet.stream_index
            if stamp is not None:
                reached[index] = max(reached.get(index, 0), stamp + (packet.duration or 0))
            if index == stream.index:
                rows.append((np.nan if stamp is None else stamp, packet.is_keyframe, packet.is_discard))
                corrupt = packet.is_corrupt
                if len(rows) % 1024 == 0:
                    heartbeat()
        stamps, keys, discarded = np.array(rows, np.float64).reshape(-1, 3).T
        if discarded.all():
            raise InputError("no frames")
        stamped = not np.isnan(stamps).any()
        times = stamps * float(stream.time_base or 1) if stamped else np.arange(len(rows)) / frame_rate(stream)
        kind = container.format.name.split(",")[0]
        if kind in _STATES_ITS_LENGTH:
            ends = [end * float(container.streams[n].time_base or 0) for n, end in reached.items()]
            _check_whole(container, stream, len(rows), max([times.max(), *ends]), corrupt)
        shown = np.flatnonzero(discarded == 0)
        shown = shown[np.argsort(times[shown], kind="stable")]
        modern = stream.codec_context.codec.canonical_name in ("h264", "hevc", "vp8", "vp9", "av1")
        exact = kind in ("mov", "matroska") and modern and stamped and len(np.unique(stamps)) == len(stamps)
        return Packets(stamps, keys != 0, shown, times[shown] - times[shown[0]], exact)


def is_mirrored(frame: av.VideoFrame) -> bool:
    """A player then flips the frame top to bottom before it turns it by `frame.rotation`."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return matrix is not None and bool(np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0)


def frame_rate(stream: av.VideoStream) -> float:
    return float(stream.average_rate or stream.guessed_rate or 25)


def _check_whole(
    container: av.container.InputContainer, stream: av.VideoStream, packets: int, reached: float, corrupt: bool
) -> None:
    """Compare packets with the header. Decoded frames prove nothing: intact XviD files yield too few."""
    promised = (container.duration or 0) / av.time_base
    if container.format.name == "avi":  # FFmpeg scales an AVI's duration to the bytes that are left
        promised = stream.frames * float(stream.time_base or 0)
    all_packets = 0 < stream.frames <= packets
    if not all_packets and (corrupt or reached < promised - 0.5):
        raise InputError(f"cut short: it ends at {reached:.1f} s of {promised:.1f} s")
