"""Coding a clip's frames as blobs of bytes: one blob a frame, or one H.264 stream for all."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import simplejpeg
from PIL import Image

from vidcl.errors import InputError

# The position of a name is its number on disk: append only.
CODECS = ("raw", "jpeg", "webp", "h264")
DEFAULT_QUALITY = {"raw": 100, "jpeg": 90, "webp": 80, "h264": 80}
STREAM_RATE = 25  # frames a second. It matters only to the encoder's rate control.


@dataclass(frozen=True)
class CodedClip:
    codec: str
    blobs: Sequence[bytes]
    frames: int
    height: int
    width: int
    name: str = ""
    group: str = ""  # clips cut from one source video share a group
    label: int = 0
    split: str = "train"
    digest: int = 0  # identifies the source's content, whatever its name


def has_x264() -> bool:
    """x264 is under the GPL, so some builds of FFmpeg leave it out. All of them decode H.264."""
    import av

    return "libx264" in av.codecs_available


def check_can_encode(codec: str) -> None:
    """Refuse a codec that this installation cannot write. `auto` counts as H.264, which it uses for video."""
    if codec in ("h264", "auto") and not has_x264():
        raise InputError(
            "The memory stores video as H.264, and this PyAV's FFmpeg was built without the x264 encoder. "
            "Set memory.codec=jpeg, or install PyAV's own wheel."
        )


def encode_frame(frame: np.ndarray, codec: str, quality: int | None = None) -> bytes:
    if codec == "raw":
        return frame.tobytes()
    quality = quality or DEFAULT_QUALITY[codec]
    if codec == "jpeg":
        return simplejpeg.encode_jpeg(np.ascontiguousarray(frame), quality, colorsubsampling="420", fastdct=False)
    buffer = io.BytesIO()
    Image.fromarray(frame).save(buffer, codec, quality=quality)
    return buffer.getvalue()


def encode(frames: np.ndarray, codec: str, quality: int | None = None) -> CodedClip:
    """`frames` is uint8 RGB [T, H, W, 3]."""
    if codec == "h264":
        blobs = [_encode_stream(frames, quality or DEFAULT_QUALITY[codec])]
    else:
        blobs = [encode_frame(frame, codec, quality) for frame in frames]
    return CodedClip(codec, blobs, *frames.shape[:3])


def encode_within(frames: np.ndarray, most_bytes: int) -> CodedClip:
    """Code frames quickly, as well as `most_bytes` allow. Without x264, each frame of a video gets a tenth of that."""
    if frames.nbytes <= most_bytes // 10:
        return encode(frames, "raw")
    as_stream = len(frames) > 1 and has_x264()
    limit = most_bytes if as_stream else max(most_bytes, len(frames) * most_bytes // 10)
    for quality in range(85, 0, -12):
        if as_stream:
            stream = _encode_stream(frames, quality, _rate_limit(len(frames), limit))
            clip = CodedClip("h264", [stream], *frames.shape[:3])
        else:
            clip = encode(frames, "jpeg", quality)
        if sum(map(len, clip.blobs)) <= limit:
            break
    return clip


def _rate_limit(frames: int, most_bytes: int) -> dict[str, str]:
    """x264 spends at most what its buffer holds at the start, and what flows into it while the clip plays."""
    half = 8 * most_bytes // 2  # bits
    # `psnr` turns off what only pleases the eye, and so leaves more bits for a small subject.
    return {"preset": "superfast", "tune": "psnr", "bufsize": str(half), "maxrate": str(half * STREAM_RATE // frames)}


def decode_frames(blobs: Sequence[bytes], codec: str, height: int, width: int) -> np.ndarray:
    """Decode blobs that hold one frame each."""
    frames = np.empty((len(blobs), height, width, 3), np.uint8)
    for frame, blob in zip(frames, blobs, strict=True):
        if codec == "raw":
            frame[:] = np.frombuffer(blob, np.uint8).reshape(frame.shape)
        elif codec == "jpeg":  # straight into place, and without the GIL
            simplejpeg.decode_jpeg(blob, buffer=frame)
        else:
            frame[:] = np.asarray(Image.open(io.BytesIO(blob), formats=[codec]))
    return frames


def _encode_stream(frames: np.ndarray, quality: int, options: dict[str, str] | None = None) -> bytes:
    import av

    check_can_encode("h264")
    # 4:2:0 needs even sides; the decoder crops the padding away.
    padding = (0, 0), (0, frames.shape[1] % 2), (0, frames.shape[2] % 2), (0, 0)
    if np.any(padding):
        frames = np.pad(frames, padding, mode="edge")
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = frames.shape[1:3]
    encoder.pix_fmt, encoder.time_base, encoder.framerate = "yuv420p", Fraction(1, STREAM_RATE), Fraction(STREAM_RATE)
    # The same bytes on every run, which exact resuming needs; x264's AVX-512 paths do not give that.
    encoder.thread_count = 1
    crf = min(max(100 - quality, 1), 51)
    encoder.options = {"crf": str(crf), "x264-params": "cpu-independent=1", **(options or {})}
    converter = av.video.reformatter.VideoReformatter()
    packets = []
    for number, pixels in enumerate(frames):
        frame = converter.reformat(av.VideoFrame.from_ndarray(pixels, "rgb24"), format="yuv420p", threads=1)
        frame.pts = number
        packets += encoder.encode(frame)
    return b"".join(map(bytes, packets + encoder.encode(None)))


def decode_stream(blob: bytes, wanted: np.ndarray, height: int, width: int) -> np.ndarray:
    import av

    decoder = av.CodecContext.create("h264", "r")
    decoder.thread_count = 1
    converter = av.video.reformatter.VideoReformatter()
    # FFmpeg's quick conversion rounds down, which would leave replayed clips a level darker than the others.
    flags = av.video.reformatter.Interpolation
    unbiased = flags.BILINEAR | flags.ACCURATE_RND | flags.FULL_CHR_H_INT | flags.BITEXACT
    packets = [*decoder.parse(blob), *decoder.parse(None), None]
    frames = np.zeros((len(wanted), height, width, 3), np.uint8)
    for number, frame in enumerate(frame for packet in packets for frame in decoder.decode(packet)):
        if number in wanted:
            pixels = converter.reformat(frame, format="rgb24", interpolation=unbiased, threads=1).to_ndarray()
            frames[wanted == number] = pixels[:height, :width]
    return frames
