"""Videos in which each frame shows its own number, in the encodings that users bring."""

from fractions import Fraction

import av
import numpy as np

BITS = 8


def numbered(number, height=48, width=64):
    """A bar code in the top quarter, lowest bit at the left, and a red bottom-left corner."""
    frame = np.full((height, width, 3), 100, np.uint8)
    bits = (number >> (np.arange(width) * BITS // width)) & 1
    frame[: height // 4] = 255 * bits[None, :, None]
    frame[-height // 4 :, : width // 4] = (220, 20, 20)
    return frame


def numbers(frames):
    """Read the bar codes of [T, H, W, 3] frames."""
    frames = np.asarray(frames)
    columns = (2 * np.arange(BITS) + 1) * frames.shape[2] // (2 * BITS)
    return ((frames[:, frames.shape[1] // 8, columns, 1] > 127) << np.arange(BITS)).sum(1).tolist()


def write(path, count=50, codec="libx264", *, pixels="yuv420p", size=(48, 64), stamps=None, options=None, **extra):
    """`stamps` count frames at `rate`, 25 by default, and the last frame lasts for `hold` of them.

    `adjust(container, stream)` and `convert` change the rest.
    """
    rate = extra.get("rate", 25)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=extra.get("muxing")) as container:
        if before := extra.get("before"):
            before(container)
        stream = container.add_stream(codec, rate, {"g": "12"} | (options or {}))
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt, encoder.thread_count = *size, pixels, 1
        if adjust := extra.get("adjust"):
            adjust(container, stream)
        packets = []
        for number in range(count):
            frame = av.VideoFrame.from_ndarray(numbered(number + extra.get("first", 0), *size), "rgb24")
            frame = frame.reformat(format=pixels, threads=1, **extra.get("convert", {}))
            frame.pts, frame.time_base = stamps[number] if stamps else number, Fraction(1, rate)
            packets += stream.encode(frame)
        packets += stream.encode(None)
        if hold := extra.get("hold"):
            max(packets, key=lambda packet: packet.pts).duration = hold
        container.mux(packets)
    return path
