"""Coding an exemplar for the memory file."""

from dataclasses import replace

from vidcl.config.schema import MemoryConfig
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip, encode


def code_exemplar(clips: Clips, number: int, settings: MemoryConfig) -> CodedClip:
    """Stored bytes are copied wherever they can be, since each lossy coding costs quality."""
    source, row = clips.locate(number)
    stored, frames = source.coded(row), clips.stored_frames(number)
    codec: str = settings.codec
    if codec == "auto":
        codec = "h264" if len(frames) > 1 else "raw" if stored.codec == "raw" else "jpeg"
    if codec == stored.codec != "h264" and settings.quality is None:
        blobs = [stored.blobs[frame] for frame in frames]
    else:
        blobs = list(encode(source.decode(row, frames), codec, settings.quality).blobs)
    return replace(stored, codec=codec, blobs=blobs, frames=len(frames), label=int(clips.labels[number]))
