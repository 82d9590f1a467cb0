"""The two pretrained networks of the subject encoder, and their adapter."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from vidcl.config.schema import ModelConfig
from vidcl.encoders.backbone import Backbone, Blueprint
from vidcl.encoders.encoder import StandIns
from vidcl.encoders.lean.blocks import VitBlock, lean_blocks
from vidcl.encoders.lean.products import PatchProduct
from vidcl.encoders.scene import SceneNetwork
from vidcl.encoders.timm_models import TimmModel
from vidcl.encoders.transformers_models import TransformersModel
from vidcl.errors import InputError

PROBE_FILE = Path(__file__).with_name("probe.json")  # made by tools/fit_subject_probe.py
LAYER_SHARE = 0.75  # the last layers of a ViT cost time and add nothing about pose
OTHER_RECIPE = "For other backbones and sizes, start from the recipe learn_light."


class _Normalise(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, settings: ModelConfig) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(settings.mean)[:, None, None], persistent=False)
        self.register_buffer("std", torch.tensor(settings.std)[:, None, None], persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        """From [B, T * 3, H, W], in 0 to 1, to normalised frames [B * T, 3, H, W]."""
        return (images.reshape(-1, 3, *images.shape[2:]) - self.mean) / self.std


class _TwoPrecisions(nn.Module):
    """The early layers of a working copy, with a second set in fp32 for the whole view.

    The view places the crop, and a crop that rounding has moved changes the features far more than rounding itself.
    """

    def __init__(self, rounded: Iterable[nn.Module], exact: Iterable[nn.Module]) -> None:
        super().__init__()
        self.rounded, self.exact = nn.Sequential(*rounded), nn.Sequential(*exact)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.rounded(tokens)


class TokenNetwork(nn.Module):
    """A ViT for two sizes of picture: the whole view, and the crop about the subject."""

    view_places: Tensor
    crop_places: Tensor
    probe: Tensor
    probe_bias: Tensor

    def __init__(self, vit: Any, settings: ModelConfig) -> None:
        from timm.layers import resample_abs_pos_embed

        super().__init__()
        self.width, patch = vit.num_features, vit.patch_embed.patch_size[0]
        view_cells = max(settings.size // 2 // patch, 2)
        cells = {"view_places": view_cells, "crop_places": max(3 * view_cells // 4, 2)}
        self.view_side, self.crop_side = (patch * count for count in cells.values())
        for name, count in cells.items():
            places = resample_abs_pos_embed(vit.pos_embed.detach().clone(), [count, count])
            places[:, :1] += vit.cls_token.detach()
            self.register_buffer(name, places)
        self.normalise, self.patches = _Normalise(settings), vit.patch_embed.proj
        early = round(LAYER_SHARE * len(vit.blocks))
        self.layers, self.last_layers, self.norm = vit.blocks[:early], vit.blocks[early:], vit.norm
        # It scores a token as the kind of thing that moves.
        self.register_buffer("probe", torch.randn(self.width) / self.width**0.5)
        self.register_buffer("probe_bias", torch.zeros(()))

    def of_view(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """From one frame a clip [B, 3, H, W] to its class token [B, D], and the probe's scores [B, 1, N]."""
        layers = self.layers.exact if isinstance(self.layers, _TwoPrecisions) else self.layers
        tokens = layers(self._embedded(images, self.view_places))
        return self.norm(self.last_layers(tokens)[:, 0]).float(), self._probed(tokens, frames=1)[1]

    def of_crops(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """From [B, T * 3, H, W] to patch tokens [B, T, N, D], and the probe's scores [B, T, N]."""
        return self._probed(self.layers(self._embedded(images, self.crop_places)), frames=images.shape[1] // 3)

    def stand_ins(self, dtype: torch.dtype) -> StandIns:
        blocks, early = [*self.layers, *self.last_layers], len(self.layers)
        if not all(map(VitBlock.fits, blocks)):
            return {}
        lean = lean_blocks(VitBlock, blocks, dtype, class_only=early < len(blocks))
        exact = lean_blocks(VitBlock, blocks[:early], torch.float32, class_only=False)
        return {
            self.patches: PatchProduct(self.patches, torch.float32),  # the layers amplify its rounding most
            self.layers: _TwoPrecisions(lean[:early], exact),
            self.last_layers: nn.Sequential(*lean[early:]),
        }

    def _embedded(self, images: Tensor, places: Tensor) -> Tensor:
        return F.pad(self.patches(self.normalise(images)).flatten(2).mT, (0, 0, 1, 0)) + places

    def _probed(self, tokens: Tensor, frames: int) -> tuple[Tensor, Tensor]:
        patches = F.layer_norm(tokens[:, 1:].float(), (self.width,)).unflatten(0, (-1, frames))
        return patches, (patches * self.probe).sum(3) + self.probe_bias


class Networks(nn.Module):
    def __init__(self, vit: nn.Module, tower: nn.Module, settings: ModelConfig, scene: ModelConfig) -> None:
        super().__init__()
        plain = getattr(vit, "num_prefix_tokens", 0) == 1 and not getattr(vit, "no_embed_class", True)
        if not plain:
            raise InputError(f"model.temporal=subject needs a plain ViT, not {settings.backbone}. {OTHER_RECIPE}")
        self.text_tower = tower._modules.pop("text_tower", None)
        self.tokens, self.scene = TokenNetwork(vit, settings), SceneNetwork(tower, scene.segments)
        self.scene_side, self.normalise_scene = scene.size, _Normalise(scene)

    def of_scene(self, images: Tensor) -> Tensor:
        """From [B, T * 3, H, W] to [B, D]."""
        return self.scene(self.normalise_scene(images), images.shape[0])


class SubjectAndScene(Backbone):
    """The adapter of `model.backbone` and `model.scene` together."""

    def __init__(self, settings: ModelConfig, vit: Backbone) -> None:
        super().__init__(settings)
        if not isinstance(vit, TimmModel):
            raise InputError(f"model.temporal=subject needs a ViT of timm, not {self.name}. {OTHER_RECIPE}")
        self._vit = TimmModel(settings.model_copy(update={"size": vit.published_size()}))
        changes = {"backbone": settings.scene, "pretrained": bool(settings.pretrained), "segments": settings.keyframes}
        self._scene = settings.model_copy(update=changes)

    @property
    def has_int8(self) -> bool:
        return True

    def defaults(self) -> dict[str, Any]:
        return self._vit.defaults()

    def pretraining_data(self) -> str | None:
        known = [self._vit.pretraining_data(), TransformersModel(self._scene).pretraining_data()]
        return ", ".join(data or "not known" for data in known) + "; the subject probe saw UCF-101 without its labels"

    def architecture(self, blueprint: Blueprint) -> nn.Module:
        scene = self._scene_with(json.loads(blueprint["scene"]))
        return Networks(
            self._vit.architecture({}), TransformersModel(scene).architecture(blueprint), self.settings, scene
        )

    def new(self) -> tuple[nn.Module, Blueprint]:
        probe = json.loads(PROBE_FILE.read_bytes())
        if self.settings.pretrained and self.name != probe["backbone"]:
            raise InputError(f"model.temporal=subject finds the subject with {probe['backbone']} only. {OTHER_RECIPE}")
        expected = TransformersModel(self._scene).defaults()
        own = {key.removeprefix("model."): value for key, value in expected.items() if key.startswith("model.")}
        scene = self._scene_with(own)
        tower, blueprint = TransformersModel(scene).new()
        networks = Networks(self._vit.new()[0], tower, self.settings, scene)
        if self.settings.pretrained:
            networks.tokens.probe, networks.tokens.probe_bias = (
                torch.tensor(probe["weight"]),
                torch.tensor(probe["bias"]),
            )
        return networks, blueprint | {"scene": json.dumps(own)}

    def _scene_with(self, changes: dict[str, Any]) -> ModelConfig:
        return ModelConfig.model_validate(self._scene.model_dump() | changes)
