"""The blocks of timm's plain ViT and of X-CLIP, with constant factors folded into their weights."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidcl.encoders.lean.products import Affine, affine, product
from vidcl.hardware import float_type

QUICK_GELU = 1.702  # QuickGELU(x) is SiLU(1.702 x) / 1.702


class _Attention(nn.Module):
    def __init__(self, qkv: Affine, out: Affine, heads: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.heads, self.dtype = heads, float_type(dtype)
        self.qkv, self.out = product(*qkv, dtype), product(*out, dtype)

    def forward(self, tokens: Tensor, wanted: int) -> Tensor:
        """What the first `wanted` of the tokens [N, P, D] gather from all of them."""
        parts = self.qkv(tokens).unflatten(2, (3, self.heads, -1))
        # What all keys share changes no weight of attention, but makes the logits too large for bf16 to tell apart.
        parts[:, :, 1].sub_(parts[:, :, 1].mean(1, keepdim=True))
        queries, keys, values = parts.permute(2, 0, 3, 1, 4).to(self.dtype, memory_format=torch.contiguous_format)
        queries = queries[:, :, :wanted]
        if self.dtype == torch.float32:
            mixed = F.scaled_dot_product_attention(queries, keys, values)
        else:  # in bf16, two plain products take half the time of the fused kernel
            mixed = (queries.mul_(keys.shape[3] ** -0.5) @ keys.mT).softmax(3) @ values
        return self.out(mixed.transpose(1, 2).to(torch.float32, memory_format=torch.contiguous_format).flatten(2))


class _Block(nn.Module):
    """With `class_only` it gives the class token alone, which is all that is read of a network's last block."""

    def __init__(
        self,
        norms: Sequence[nn.Module],
        attention: _Attention,
        mlp: tuple[Affine, Callable[[Tensor], Tensor], Affine],
        dtype: torch.dtype,
        class_only: bool,
    ) -> None:
        super().__init__()
        self.norm1, self.norm2 = deepcopy(norms)
        self.attention, self.class_only = attention, class_only
        self.up, self.activate, self.down = product(*mlp[0], dtype), mlp[1], product(*mlp[2], dtype)

    def _transform(self, tokens: Tensor, context: Tensor) -> Tensor:
        """`context` is the tokens, followed by any others that they attend to."""
        wanted = 1 if self.class_only else tokens.shape[1]
        tokens = self.attention(self.norm1(context), wanted).add_(tokens[:, :wanted])
        return self.down(self.activate(self.up(self.norm2(tokens)))).add_(tokens)


def _silu(values: Tensor) -> Tensor:
    return F.silu(values, inplace=True)


def _gelu(values: Tensor) -> Tensor:
    return torch.ops.aten.gelu_(values)


class VitBlock(_Block):
    def __init__(self, block: Any, dtype: torch.dtype, class_only: bool) -> None:
        first, second = (getattr(scale, "gamma", None) for scale in (block.ls1, block.ls2))
        attention = _Attention(affine(block.attn.qkv), affine(block.attn.proj, first), block.attn.num_heads, dtype)
        mlp = affine(block.mlp.fc1), _gelu, affine(block.mlp.fc2, second)
        super().__init__((block.norm1, block.norm2), attention, mlp, dtype, class_only)

    @staticmethod
    def fits(block: Any) -> bool:
        """Whether the block has no part beyond those of DINOv2's."""
        layers = [name for name, layer in block.named_modules() if list(layer.parameters(recurse=False))]
        plain = ["norm1", "attn.qkv", "attn.proj", "norm2", "mlp.fc1", "mlp.fc2"]
        return (
            type(block).__name__ == "Block"
            and [name for name in layers if name not in ("ls1", "ls2")] == plain
            and repr(block.mlp.act) == repr(nn.GELU())
        )

    def forward(self, tokens: Tensor) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            tokens = tokens.float()
            return self._transform(tokens, tokens)


def _xclip_attention(layer: Any, dtype: torch.dtype) -> _Attention:
    weights, biases = zip(*map(affine, (layer.q_proj, layer.k_proj, layer.v_proj)), strict=True)
    return _Attention((torch.cat(weights), torch.cat(biases)), affine(layer.out_proj), layer.num_heads, dtype)


class XClipBlock(_Block):
    """The frames of a clip exchange messages, and each frame's tokens then attend to its message too."""

    def __init__(self, block: Any, dtype: torch.dtype, class_only: bool) -> None:
        weight, bias = affine(block.mlp.fc2)
        mlp = affine(block.mlp.fc1, QUICK_GELU), _silu, (weight / QUICK_GELU, bias)
        norms = block.layer_norm1, block.layer_norm2
        super().__init__(norms, _xclip_attention(block.self_attn, dtype), mlp, dtype, class_only)
        self.num_frames = block.num_frames
        self.message, self.message_norm = product(*affine(block.message_fc), dtype), deepcopy(block.message_ln)
        self.message_attention = _xclip_attention(block.message_attn, dtype)

    @staticmethod
    def fits(block: Any) -> bool:
        return bool(block.mlp.config.hidden_act == "quick_gelu")

    def forward(self, tokens: Tensor, mask: None) -> Tensor:
        with torch.autocast("cpu", enabled=False):
            tokens = tokens.float()
            messages = self.message(tokens[:, 0].clone()).unflatten(0, (-1, self.num_frames))
            messages = self.message_attention(self.message_norm(messages), self.num_frames).add_(messages)
            return self._transform(tokens, torch.cat([tokens, messages.flatten(0, 1)[:, None]], 1))


def lean_blocks(
    kind: type[VitBlock | XClipBlock], blocks: Sequence[nn.Module], dtype: torch.dtype, class_only: bool
) -> list[nn.Module]:
    """Stand-ins for a network's blocks. With `class_only`, the last gives the class token alone.

    The first block is never in int8, where it would cause about as much error as all the others together.
    """
    return [
        kind(block, float_type(dtype) if block is blocks[0] else dtype, class_only and block is blocks[-1])
        for block in blocks
    ]
