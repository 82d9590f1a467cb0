"""Evening out the light of clips [B, C, H, W], whose values run from 0 to 1. All frames of a clip change alike."""

from torch import Tensor

TYPICAL_LEVEL = 0.3


def _mean(images: Tensor) -> Tensor:
    """[B, 1, 1, 1]. Summed by rows, it rounds alike on any number of threads; the networks would amplify a change."""
    return images.mean(3, keepdim=True).mean((1, 2), keepdim=True)


def exposure(grey: Tensor) -> Tensor:
    """[B]: the gain with which `brighten` lifts a clip's typical level to TYPICAL_LEVEL. It is 1 for a bright clip."""
    level = _mean((grey + 0.004).log()).flatten().exp().clamp_max(TYPICAL_LEVEL)
    return TYPICAL_LEVEL * (1 - level) / ((1 - TYPICAL_LEVEL) * level)


def brighten(images: Tensor, gain: Tensor) -> Tensor:
    """Multiply the shadows by `gain`, and leave white where it is."""
    gain = gain[:, None, None, None]
    return images * gain / (1 + (gain - 1) * images)


def even_out(images: Tensor) -> Tensor:
    """Give every clip the same mean and contrast."""
    images = images - _mean(images)
    contrast = _mean(images.square()).sqrt()
    return (0.45 + images * (0.22 / (contrast + 0.01))).clamp(0, 1)
