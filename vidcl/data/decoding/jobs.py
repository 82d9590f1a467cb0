"""The unit of preparation: one file, decoded once, into a coded clip for each of its spans."""

import hashlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import TypeVar

import numpy as np

from vidcl.data.codecs import CodedClip, encode_frame
from vidcl.data.decoding.frame_folders import frame_files
from vidcl.data.decoding.images import animation_duration, read_frame_folder, read_image_file
from vidcl.data.decoding.kinds import is_image
from vidcl.data.decoding.timeline import Request, Timeline, actual_span, choose
from vidcl.data.manifest import WHOLE, Span
from vidcl.errors import InputError

T = TypeVar("T")
DECODERS = {"pyav": "vidcl.data.decoding.video", "decord": "vidcl.data.decoding.decord_video"}
LOSSLESS_SIDE = 96  # images up to this size are stored raw


@dataclass(frozen=True)
class Settings:
    frames: int | None = 32  # None keeps every frame
    short_side: int | None = 256
    quality: int = 90
    lossless: bool = False
    decoder: str = "pyav"


@dataclass(frozen=True)
class Job:
    path: Path
    spans: Sequence[Span] = (WHOLE,)
    longest: float | None = None  # seconds. A longer file is refused before it is decoded.
    patience: float | None = None  # seconds of decoding, after which the file is given up


@dataclass(frozen=True)
class Outcome:
    clip: CodedClip | None = None
    cause: str = ""  # why there is no clip
    clamped: bool = False  # the span ended after the video did


def read_frames(
    path: Path, request: Request, keep: Callable[[np.ndarray], T], decoder: str = "pyav"
) -> tuple[dict[int, T], Timeline]:
    """`keep` of each chosen frame of any kind of file, by number, and the times of all its frames."""
    check_present(path)
    if path.is_dir():
        return read_frame_folder(path, request, keep)
    if is_image(path):
        return read_image_file(path, request, keep)
    return import_module(DECODERS[decoder]).read_video(path, request, keep)


def file_duration(path: Path) -> float | None:
    """Seconds of a video or an animated image: every span that starts earlier has a frame.

    None for what has no time stamps, which is a still image or a folder of frames. No video is decoded.
    """
    check_present(path)
    if not path.is_file():
        return None
    if is_image(path):
        return animation_duration(path)
    from vidcl.data.decoding.container import list_packets

    return list_packets(path, lambda: None).timeline.duration


def check_present(path: Path) -> None:
    if not path.exists():
        raise InputError("no such file")
    if path.is_file() and path.stat().st_size == 0:
        raise InputError("an empty file")


def digests(job: Job, heartbeat: Callable[[], None] = lambda: None) -> list[int]:
    """A number for each span that identifies its content, whatever the file is called."""
    content = hashlib.sha256()
    for path in frame_files(job.path):
        with path.open("rb") as file:
            while block := file.read(2**20):
                content.update(block)
                heartbeat()
    return [short_digest(content.digest() + repr((float(s.start), s.end)).encode()) for s in job.spans]


def short_digest(data: bytes) -> int:
    return int.from_bytes(hashlib.sha256(data).digest()[:8], "little")


def code_frame(pixels: np.ndarray, settings: Settings, of_image: bool) -> CodedClip:
    small_image = of_image and max(pixels.shape[:2]) <= LOSSLESS_SIDE
    codec = "raw" if settings.lossless or small_image else "jpeg"
    return CodedClip(codec, [encode_frame(pixels, codec, settings.quality)], 1, *pixels.shape[:2])


def join_frames(frames: Sequence[CodedClip], digest: int = 0) -> CodedClip:
    return replace(frames[0], blobs=[frame.blobs[0] for frame in frames], frames=len(frames), digest=digest)


def run_job(job: Job, settings: Settings, heartbeat: Callable[[], None] = lambda: None) -> list[Outcome]:
    started = time.monotonic()

    def progress() -> None:
        heartbeat()
        if job.patience is not None and time.monotonic() - started > job.patience:
            raise InputError(f"decoding it takes longer than the limit of {job.patience:g} s")

    request = Request(job.spans, settings.frames, settings.short_side, progress)

    def keep(pixels: np.ndarray) -> CodedClip:
        return code_frame(pixels, settings, is_image(job.path))

    try:
        if job.longest is not None and (seconds := file_duration(job.path) or 0) > job.longest:
            raise InputError(f"it lasts {seconds:.1f} s, and the limit is {job.longest:g} s")
        kept, timeline = read_frames(job.path, request, keep, settings.decoder)
        spans = zip(job.spans, choose(timeline, request), digests(job, heartbeat), strict=True)
    except (InputError, OSError) as error:
        return [Outcome(cause=str(error))] * len(job.spans)
    outcomes, end = [], timeline.duration
    for span, numbers, digest in spans:
        if len(numbers):
            clip = join_frames([kept[number] for number in numbers], digest)
            outcomes.append(Outcome(clip, clamped=(actual_span(timeline, span).end or 0) > end + 1e-3))
        else:
            outcomes.append(Outcome(cause=f"it starts at {span.start:g} s, and the video ends at {end:.2f} s"))
    return outcomes
