"""Turning a decoded video frame into the picture that a player shows."""

from fractions import Fraction

import av
import av.filter
import numpy as np

from vidcl.data.decoding.geometry import MAX_VIDEO_PIXELS, check_size, fitted
from vidcl.errors import InputError

# Colour matrices, by their numbers in ITU-T H.273.
BT709, BT601, YCGCO = 1, 6, 8
_UNSTATED = (2, 3)
_KNOWN_TO_FFMPEG = (0, 1, 4, 5, 6, 7, 9)
FULL_RANGE = 2


class Display:
    """Converts frames to upright, progressive RGB with square pixels, all of the first frame's size."""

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
        pixels = self._rgb(frame, *self._size)
        return np.ascontiguousarray(np.rot90(pixels[:: -1 if self._mirrored else 1], self._turns))

    def _rgb(self, frame: av.VideoFrame, width: int, height: int) -> np.ndarray:
        matrix = colour_matrix(frame)
        if matrix != YCGCO and matrix not in _KNOWN_TO_FFMPEG:
            raise InputError(f"its colour matrix (H.273 number {matrix}) is not supported; convert it to BT.709")
        # FFmpeg's scaler refuses YCgCo, so it only resizes those planes, under another name.
        frame.colorspace = BT601 if matrix == YCGCO else matrix
        if frame.interlaced_frame:
            frame = _deinterlaced(frame)
        levels = frame.color_range
        if matrix == YCGCO:
            planes = self._converter.reformat(
                frame, width, height, "yuv444p", src_color_range=levels, dst_color_range=levels, threads=1
            )
            return _ycgco_to_rgb(planes.to_ndarray(), levels == FULL_RANGE)
        return self._converter.reformat(frame, width, height, "rgb24", src_color_range=levels, threads=1).to_ndarray()


def colour_matrix(frame: av.VideoFrame) -> int:
    """Where the file states none, players take HD video for BT.709 and smaller video for BT.601."""
    if frame.colorspace not in _UNSTATED:
        return frame.colorspace
    return BT709 if frame.width >= 1280 or frame.height > 576 else BT601


def is_mirrored(frame: av.VideoFrame) -> bool:
    """A player then flips the frame top to bottom before it turns it by `frame.rotation`."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return matrix is not None and bool(np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0)


def _deinterlaced(frame: av.VideoFrame) -> av.VideoFrame:
    """The frame at the time of its first field. The filter sees it alone, since its neighbours may not be decoded."""
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(width=frame.width, height=frame.height, format=frame.format, time_base=Fraction(1, 25))
    graph.link_nodes(source, graph.add("yadif"), graph.add("buffersink")).configure()
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()


def _ycgco_to_rgb(planes: np.ndarray, full_range: bool) -> np.ndarray:
    luma, green, orange = planes.astype(np.float32)
    green, orange = green - 128, orange - 128
    rgb = np.stack([luma - green + orange, luma + green, luma - green - orange], axis=-1)
    if not full_range:
        rgb = (rgb - 16) * (255 / 219)
    return rgb.round().clip(0, 255).astype(np.uint8)
