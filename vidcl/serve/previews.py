"""A clip's frames as one picture, which the page plays. It needs no codec in the browser, and none is ever stored."""

from base64 import b64encode
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip, encode_frame
from vidcl.data.decoding.jobs import Settings
from vidcl.data.sampling import spread_frames
from vidcl.data.source import ClipList

Size = Literal["small", "large"]
SIZES = {"small": (16, 256), "large": (32, 560)}  # frames, and pixels on the longer side
QUALITY = 80


def decoding_for(size: Size) -> Settings:
    frames, side = SIZES[size]
    return Settings(frames, short_side=side * 3 // 4)


def strip(clip: np.ndarray | CodedClip, size: Size) -> dict[str, int | str]:
    """The frames below one another, as a JPEG file in base 64."""
    frames = Clips.of(ClipList([clip])).decode(0) if isinstance(clip, CodedClip) else clip
    count, side = SIZES[size]
    box = (min(side, max(frames.shape[1:3])),) * 2
    chosen = [ImageOps.contain(Image.fromarray(frames[number]), box) for number in spread_frames(len(frames), count)]
    jpeg = encode_frame(np.concatenate(list(map(np.asarray, chosen))), "jpeg", QUALITY)
    return {"frames": len(chosen), "jpeg": b64encode(jpeg).decode()}
