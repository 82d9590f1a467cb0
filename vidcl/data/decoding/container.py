"""Opening a video and listing its packets, which takes no decoding."""

from array import array
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np

from vidcl.data.decoding.geometry import MAX_VIDEO_PIXELS, check_hours, check_size
from vidcl.data.decoding.timeline import Timeline, without_jumps
from vidcl.errors import InputError

# Playlists and the like are left out: they would have FFmpeg open other files or the network.
FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,gif,mxf,dv,ivf,yuv4mpegpipe,nut,rm,dhav,"
    "h264,hevc,m4v,mpegvideo,obu,mjpeg,mpjpeg,jpeg_pipe"
)
_OPTIONS = {"format_whitelist": FORMATS, "protocol_whitelist": "file"}
# Before version 19, PyAV refuses a file whose tags are not UTF-8, unless told otherwise.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if int(av.__version__.split(".")[0]) < 19 else {}
_STATES_ITS_LENGTH = ("mov", "matroska", "avi")
_FASTEST_BARE_RATE = 1000  # a higher one is the tick of the encoder's clock


@contextmanager
def open_video(path: Path) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """The container and its main stream. FFmpeg's errors in the block become InputErrors."""
    try:
        with av.open(str(path.absolute()), options=_OPTIONS, **ANY_TAGS) as container:
            stream = main_stream(container)
            if not clock_may_jump(container):  # Matroska's duration counts from 0, wherever the first frame is
                check_hours(((container.duration or 0) - max(container.start_time or 0, 0)) / av.time_base)
            stream.codec_context.thread_count = 1  # files are read in parallel instead
            yield container, stream
    except av.FFmpegError as error:
        raise InputError(f"not a readable video: {cause_of(error)}") from error


def cause_of(error: av.FFmpegError) -> str:
    if isinstance(error, av.error.PermissionError):
        return "permission denied"
    if isinstance(error, av.error.ArgumentError | av.error.PatchWelcomeError):  # the first, outside `FORMATS`
        return "its format is not supported; convert it to MP4"
    return f"damaged, or unfinished ({error.strerror})"


def main_stream(container: av.container.InputContainer) -> av.VideoStream:
    flags = av.stream.Disposition
    streams = [s for s in container.streams.video if s.codec_context and not s.disposition & flags.attached_pic]
    if not streams:
        undecodable = any(not s.codec_context for s in container.streams.video)
        raise InputError("this FFmpeg has no decoder for its video" if undecodable else "no video stream")
    stream = max(
        streams, key=lambda s: (bool(s.disposition & flags.default), s.codec_context.width * s.codec_context.height)
    )
    check_size(stream.codec_context.width, stream.codec_context.height, MAX_VIDEO_PIXELS)
    return stream


@dataclass(frozen=True)
class Packets:
    """A stream's packets in decoding order."""

    stamps: np.ndarray
    keys: np.ndarray
    shown: np.ndarray  # the packets that a player shows, in the order in which it does
    timeline: Timeline  # of those
    # One packet is one frame with a true time stamp, so whole runs of packets can be passed over.
    exact: bool

    @property
    def times(self) -> np.ndarray:
        return self.timeline.times

    @property
    def starts_between_key_frames(self) -> bool:
        return bool(self.keys.any() and not self.keys[0])


def list_packets(path: Path, heartbeat: Callable[[], None]) -> Packets:
    with open_video(path) as (container, stream):
        rows, reached, corrupt = array("d"), dict[int, int](), False  # 32 bytes a packet
        for packet in container.demux():
            if not packet.size:
                continue
            stamp, index = packet.pts, packet.stream_index
            if stamp is not None:
                reached[index] = max(reached.get(index, 0), stamp + (packet.duration or 0))
            if index == stream.index:
                known = np.nan if stamp is None else stamp
                rows.extend((known, packet.duration or 0, packet.is_keyframe, packet.is_discard))
                corrupt = packet.is_corrupt
                if len(rows) % 4096 == 0:
                    heartbeat()
        stamps, lengths, keys, discarded = np.array(rows).reshape(-1, 4).T
        if discarded.all():
            raise InputError("no frames")
        stamped, tick = not np.isnan(stamps).any(), float(stream.time_base or 1)
        times = stamps * tick if stamped else np.arange(len(stamps)) / frame_rate(stream)
        if stamped and clock_may_jump(container):
            times = without_jumps(times, keys != 0)
        kind = container.format.name.split(",")[0]
        if kind in _STATES_ITS_LENGTH:
            ends = [end * float(container.streams[n].time_base or 0) for n, end in reached.items()]
            _check_whole(container, stream, len(stamps), max([times.max(), *ends]), corrupt)
        shown = _shown(times, keys != 0, discarded != 0)
        timeline = Timeline.of(times[shown], lengths[shown[-1]] * tick if stamped else 0)
        check_hours(timeline.duration)
        modern = stream.codec_context.codec.canonical_name in ("h264", "hevc", "vp8", "vp9", "av1")
        unique = stamped and len(np.unique(stamps)) == len(stamps)
        exact = kind in ("mov", "matroska") and modern and unique and bool(keys[0])
        return Packets(stamps, keys != 0, shown, timeline, exact)


def _shown(times: np.ndarray, keys: np.ndarray, discarded: np.ndarray) -> np.ndarray:
    """A recording that starts between key frames shows nothing until the first of them."""
    shown = np.flatnonzero(~discarded)
    if len(decodable := shown[times[shown] >= times[keys.argmax()]]) and not keys[0]:
        shown = decodable
    return shown[np.argsort(times[shown], kind="stable")]


def clock_may_jump(container: av.container.Container) -> bool:
    """Broadcast formats allow it, and their files are joined by putting one after another."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


def frame_rate(stream: av.VideoStream) -> float:
    """A bare stream has no container to state a rate: FFmpeg gives it 25, whatever the stream itself says."""
    bare = stream.container.format.flags & av.format.Flags.no_timestamps.value
    if bare and 0 < (own := float(stream.codec_context.framerate or 0)) < _FASTEST_BARE_RATE:
        return own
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
