"""An encoder's fingerprint, which changes whenever its output could, so that the cache never serves stale features."""

import hashlib
import json
from pathlib import Path

import numpy as np
import torch

from vidcl import __version__
from vidcl.data import codecs
from vidcl.data.clips import Clips
from vidcl.data.loading import Loader
from vidcl.data.source import ClipList
from vidcl.encoders.encoder import Encoder
from vidcl.seeding import stream

_OWN_CODE = Path(__file__).parents[1]


def _code_files(encoder: Encoder) -> list[Path]:
    """The files of libraries and plugins that hold the encoder's `forward` methods."""
    methods = {type(layer).forward for layer in encoder.modules()}
    paths = {Path(method.__code__.co_filename) for method in methods if hasattr(method, "__code__")}
    return [path for path in paths if path.is_file() and not path.is_relative_to(_OWN_CODE)]


def _response(encoder: Encoder, loader: Loader) -> list[str]:
    """A few rounded sums of the output for a fixed clip. They catch a change of code or setting that no file shows."""
    rng = stream("fingerprint")
    blocks = rng.integers(0, 256, (loader.segments, 6, 8, 3), np.uint8)
    clip = codecs.encode(blocks.repeat(8, 1).repeat(8, 2), "jpeg")
    output = encoder(*loader.read(Clips.of(ClipList([clip])))()).cpu().double().flatten().numpy()
    return [f"{output @ rng.standard_normal(len(output)):.3g}" for _ in range(4)]


@torch.no_grad()
def fingerprint(original: Encoder, encoder: Encoder, loader: Loader) -> bytes:
    """Covers the weights, the precision, the kind of device, the code and the preprocessing.

    `encoder` is the working copy of `original`, whose weights it may hold in a form that cannot be read back.
    """
    settings = {
        "versions": [__version__, torch.__version__],
        "layers": repr(encoder),
        "arithmetic": [str(encoder.dtype), loader.device.type],
        "views": [loader.segments, vars(loader.augmenter)],
        "code": sorted(hashlib.sha256(path.read_bytes()).hexdigest() for path in _code_files(encoder)),
        "response": _response(encoder, loader),
    }
    digest = hashlib.sha256(json.dumps(settings).encode())
    for name, tensor in [*original.named_parameters(), *original.named_buffers()]:
        if not name.startswith("text_tower."):
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.digest()
