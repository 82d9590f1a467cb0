"""One row for each clip: what the whole view shows, how the subject's pose changes, and how the subject moves."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from vidcl.config.schema import ModelConfig
from vidcl.data.sampling import spread_frames
from vidcl.encoders.encoder import Encoder, EncoderSpec, FeatureBlocks, StandIns
from vidcl.encoders.subject import flow, movement
from vidcl.encoders.subject.finding import ASPECT, MAP, find_subject, soft_mask
from vidcl.encoders.subject.geometry import cut, unit
from vidcl.encoders.subject.light import brighten, even_out, exposure
from vidcl.encoders.subject.networks import Networks
from vidcl.encoders.subject.pose import Pose
from vidcl.hardware import autocast

# The cues that a readout weighs, and each block's share of its cue.
CUES = {
    "scene": {"scene": 1.0},
    "look": {"look": 1.0},
    "pose": {"subject": 0.15, "parts": 0.45, "changed": 0.2, "upright": 0.2},
    "layout": {"edges": 0.55, "strokes": 0.25, "outline": 0.2},
    "paths": {"paths": 0.6, "placed paths": 0.4},
}
# Weights of those five. The usual ones have enough motion in them that a single frame is far from every video.
USUAL = (0.45, 0.1, 0.15, 0.15, 0.15)
BY_SCENE = (0.7, 0.15, 0.05, 0.05, 0.05)
BY_LOOK = (0.25, 0.7, 0.05, 0.0, 0.0)
BALANCED = (0.2, 0.1, 0.27, 0.23, 0.2)
BY_MOTION = (0.05, 0.0, 0.45, 0.35, 0.15), (0.0, 0.0, 0.15, 0.35, 0.5), (0.0, 0.0, 0.0, 0.0, 1.0)
WEIGHTINGS = (USUAL, BY_SCENE, BY_LOOK, BALANCED, *BY_MOTION)
BLOCKS = [block for shares in CUES.values() for block in shares]


def _by_block(weighting: tuple[float, ...]) -> tuple[float, ...]:
    cues = zip(weighting, CUES.values(), strict=True)
    return tuple(weight * share for weight, shares in cues for share in shares.values())


def _grey(clips: Tensor) -> Tensor:
    """From uint8 clips [B, T, H, W, 3] to [B, T, H, W] in 0 to 1. Sums of short integers move the least memory."""
    red, green, blue = clips.unbind(4)
    return red.short().add_(green.short()).add_(blue.short()).float().mul_(1 / 765)


def _planes(clips: Tensor, count: int) -> Tensor:
    """`count` evenly spaced frames of uint8 clips [B, T, H, W, 3], as [B, count * 3, H, W] in 0 to 1."""
    chosen = spread_frames(clips.shape[1], count).tolist()
    return clips[:, chosen].permute(0, 1, 4, 2, 3).flatten(1, 2).float().mul_(1 / 255)


def _resized(images: Tensor, side: int) -> Tensor:
    """Plane by plane: for three channels, PyTorch picks its kernel, and so its rounding, by the number of threads."""
    planes = F.interpolate(images.flatten(0, 1)[:, None], (side, side), mode="bilinear")
    return planes[:, 0].unflatten(0, (-1, images.shape[1]))


class SubjectEncoder(Encoder):
    """It takes the whole frame, squeezed square, and cuts the subject's crop from that."""

    backbone: Networks

    def __init__(self, networks: Networks, settings: ModelConfig) -> None:
        pose = Pose(networks.tokens.width)
        widths = {"scene": networks.scene.width, "look": networks.tokens.width} | pose.widths | movement.WIDTHS
        blocks = FeatureBlocks(
            widths=tuple(widths[block] for block in BLOCKS),
            weightings=tuple(map(_by_block, WEIGHTINGS)),
            untested_weighting=_by_block(BALANCED),
            named_weighting=_by_block(BY_SCENE),
            least_variance=5e-3,
        )
        super().__init__(networks, EncoderSpec(blocks, per_frame=False, backbone_frames=settings.keyframes // 4 + 1))
        self.pose, self.movement = pose, movement.Movement()
        self.segments, self.keyframes = settings.segments, settings.keyframes

    def stand_ins(self, dtype: torch.dtype) -> StandIns:
        return self.backbone.scene.stand_ins(dtype) | self.backbone.tokens.stand_ins(dtype)

    def forward(self, frames: Tensor, order: Tensor | None = None) -> Tensor:
        if order is None:
            return self._describe(frames.unflatten(0, (-1, self.segments)))
        if len(frames) * self.segments == len(order):  # photos, of which the networks need to see only one frame
            return self._describe(frames[:, None])
        return self._describe(frames[order].unflatten(0, (-1, self.segments)))

    def _describe(self, clips: Tensor) -> Tensor:
        grey = _grey(clips)
        small = F.avg_pool2d(grey, grey.shape[2] // MAP).expand(-1, self.segments, -1, -1)
        gain, keys = exposure(small), _planes(clips, self.keyframes)
        scene = self.backbone.scene
        blocks = {"scene": self._scene(keys if scene.frames == self.keyframes else _planes(clips, scene.frames), gain)}

        network = self.backbone.tokens
        middle = _resized(_planes(clips, 1), network.view_side)
        with autocast(clips.device, self.dtype):
            look, scores = network.of_view(brighten(middle, gain))
        blocks["look"] = unit(look)
        box = find_subject(brighten(small, gain), _as_maps(scores)[:, 0])

        crops = even_out(brighten(cut(keys, box, network.crop_side), gain))
        with autocast(clips.device, self.dtype):
            tokens, scores = network.of_crops(crops)
        body = soft_mask(scores, 0.25, 0.65)
        pose, acting = self.pose(tokens, body, self.dtype)

        crop = even_out(brighten(F.avg_pool2d(cut(grey, box, 2 * flow.SIDE), 2), gain))
        if clips.shape[1] == 1:
            steps = crop.new_zeros(len(crop), self.segments - 1, 2, flow.GRID, flow.GRID)
        else:
            steps = flow.optical_flow(crop)
        blocks |= pose | self.movement(crop.expand(-1, self.segments, -1, -1), steps, _as_maps(body), _as_maps(acting))
        return torch.cat([blocks[name] for name in BLOCKS], 1)

    def _scene(self, images: Tensor, gain: Tensor) -> Tensor:
        margin, side = round(images.shape[3] * (1 - ASPECT) / 2), self.backbone.scene_side
        centre = brighten(_resized(images[..., margin:-margin], side), gain)
        with autocast(images.device, self.dtype):
            embedding = self.backbone.of_scene(centre)
        return unit(embedding)


def _as_maps(values: Tensor) -> Tensor:
    """From a value for each token [B, T, N] to square maps."""
    return values.unflatten(2, (math.isqrt(values.shape[2]), -1))
