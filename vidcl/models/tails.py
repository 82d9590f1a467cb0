"""The tail: all that is trained between the encoder and the head."""

import torch
import torch.nn.functional as F
from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.encoders.encoder import FeatureBlocks
from vidcl.encoders.pixels import Pixels
from vidcl.errors import InputError
from vidcl.hardware import autocast

HEADS = 4
# At full strength an adapter soon bends the features towards the classes so far, at the cost of those to come.
ADAPTER_STRENGTH = 0.1


def _starting_at_zero(inputs: int, outputs: int) -> nn.Linear:
    """The last layer of a residual branch. An untrained tail then leaves the encoder's features as they are."""
    layer = nn.Linear(inputs, outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class Adapter(nn.Module):
    """A narrow residual network on each row."""

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, inner), nn.GELU(), _starting_at_zero(inner, width)
        )

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        return rows + ADAPTER_STRENGTH * self.branch(rows)


class PatchPool(nn.Module):
    """Attention over the patches of each frame, from [B, T, P, D] to [B, T, inner].

    A patch is described by what it shows, and by how it differs from its own mean over time.
    """

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.norm, self.narrow, self.attend = nn.LayerNorm(width), nn.Linear(width, 2 * inner), nn.Linear(inner, HEADS)

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        shown, moving = self.narrow(self.norm(patches)).chunk(2, -1)
        described = F.gelu(shown) + F.gelu(moving - moving.mean(1, keepdim=True))
        attention = self.attend(described).softmax(2)
        return (attention[..., None] * described.unflatten(3, (HEADS, -1))).sum(2).flatten(2)


class TemporalBlock(nn.Module):
    """A narrow residual network over the rows of a clip, in their order in time.

    It takes [B, T, D], or with `patches` what a PatchEncoder gives, and returns [B, T, D].
    """

    def __init__(self, width: int, inner: int, patches: bool) -> None:
        super().__init__()
        self.narrow = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, inner))
        self.pool = PatchPool(width, inner) if patches else None
        self.neighbours = nn.Conv1d(inner, inner, 3, padding=1)  # attention alone cannot tell forwards from backwards
        self.norm, self.query_key_value = nn.LayerNorm(inner), nn.Linear(inner, 3 * inner)
        self.widen = _starting_at_zero(inner, width)

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        if self.pool:
            rows, patches = rows[:, :, 0], rows[:, :, 1:]
        steps = self.narrow(rows) + self.pool(patches) if self.pool else self.narrow(rows)
        steps = steps + F.gelu(self.neighbours((steps - steps.mean(1, keepdim=True)).mT)).mT
        query, key, value = self.query_key_value(self.norm(steps)).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = (query @ key.mT / key.shape[3] ** 0.5).softmax(3) @ value
        return rows + self.widen(F.gelu(steps + attended.transpose(1, 2).flatten(2)))


class FrameTransformer(nn.Module):
    """PIVOT's temporal encoder (Villa et al., CVPR 2023), from [B, T, D] to its class token [B, 1, D].

    Unlike the other blocks it does not start as the identity. It has no dropout, which a resumed run could not repeat.
    """

    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        if width % 2:
            raise InputError(f"model.tail=transformer needs features of an even width, and these have {width}.")
        layer = nn.TransformerEncoderLayer(width, 2, 16 * inner, dropout=0, batch_first=True, norm_first=True)
        self.layers = nn.TransformerEncoder(layer, num_layers=3, enable_nested_tensor=False)
        self.token = nn.Parameter(torch.randn(width))

    def forward(self, rows: torch.Tensor) -> torch.Tensor:
        tokens = torch.cat([self.token.expand_as(rows[:, :1]), rows], 1)
        steps, width = tokens.shape[1:]
        frequencies = 10_000 ** (-torch.arange(0, width, 2, device=rows.device) / width)
        angles = torch.arange(steps, device=rows.device)[:, None] * frequencies
        return self.layers(tokens + torch.stack([angles.sin(), angles.cos()], 2).flatten(1))[:, :1]


class Tail(nn.Module):
    """From [B, R, ...], which holds frames or an encoder's rows, to features [B, T, D].

    It has up to three stages: the layers of the backbone that are not frozen, the block that `model.tail` names,
    and a bottleneck. It never depends on the number of classes, so one compiled graph serves every task.
    """

    def __init__(
        self, settings: ModelConfig, blocks: FeatureBlocks, backbone: nn.Module | None, pixels: Pixels | None
    ) -> None:
        """`blocks` describes what the backbone ends in. `pixels` is given when there is no encoder."""
        super().__init__()
        self.pixels, self.backbone, self.dtype = pixels, backbone, torch.float32
        self.block: nn.Module = nn.Identity()
        if settings.tail == "adapter":
            self.block = Adapter(blocks.width, settings.tail_width)
        elif settings.tail == "temporal":
            self.block = TemporalBlock(blocks.width, settings.tail_width, settings.tokens == "patches")
        elif settings.tail == "transformer":
            self.block = FrameTransformer(blocks.width, settings.tail_width)
        self.bottleneck: nn.Module = nn.Identity()
        if narrow := settings.bottleneck:
            self.bottleneck = nn.Sequential(nn.Linear(blocks.width, narrow), nn.BatchNorm1d(narrow))
        self.blocks = FeatureBlocks((narrow,)) if narrow else blocks
        mixes_frames = settings.temporal != "tsn" or settings.tail in ("temporal", "transformer")
        sees_time = mixes_frames or pixels is None or pixels.as_clips
        self.per_frame = not sees_time

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        clips, rows = inputs.shape[0], inputs.flatten(0, 1)
        # Any other tail is so small that casting would cost more than it saves.
        dtype = self.dtype if self.backbone is not None or isinstance(self.block, FrameTransformer) else torch.float32
        rows = self.pixels(rows) if self.pixels else rows.float()
        with autocast(rows.device, dtype):
            if self.backbone is not None:
                rows = self.backbone(rows)
            rows = self.block(rows.unflatten(0, (clips, -1))).flatten(0, 1)
            return self.bottleneck(rows).float().unflatten(0, (clips, -1))
