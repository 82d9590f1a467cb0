"""Backbones by name. Each maps normalised frames [N, 3, H, W] to features [N, D]."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from safetensors.torch import load_file
from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.errors import InputError, suggestion
from vidcl.models.small_resnet import SmallResNet
from vidcl.models.temporal import VIDEO_BACKBONES, VideoBackbone


def _resnet50_small_stem() -> nn.Module:
    backbone = _from_timm("resnet50", pretrained=False, size=32)
    backbone.conv1, backbone.maxpool = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.Identity()
    return backbone


# These have no published weights. Any other name is looked up in pytorchvideo, then in timm.
BACKBONES: dict[str, Callable[[], nn.Module]] = {
    "cifar_resnet18": lambda: SmallResNet(width=64),
    "slim_resnet18": lambda: SmallResNet(width=16),
    "cifar_resnet50": _resnet50_small_stem,
}


def _timm_card(name: str) -> Any:
    """What timm records of a model's weights, or None."""
    import timm

    # A `hf-hub:` or `local-dir:` name would let a stranger's model folder choose what is fetched or read.
    if ":" in name or not timm.is_model(name):
        known = [*BACKBONES, *VIDEO_BACKBONES, *timm.list_models(), *timm.list_pretrained()]
        raise InputError(f"Unknown model.backbone '{name}'. {suggestion(name, known)}")
    if "." in name and name not in timm.list_pretrained():
        raise InputError(f"timm has no weights named '{name}'. {suggestion(name, timm.list_pretrained())}")
    return timm.get_pretrained_cfg(name)


def _from_timm(name: str, pretrained: bool | str, size: int) -> nn.Module:
    import timm

    card = _timm_card(name)
    sized: dict[str, Any] = {"img_size": size} if card and card.fixed_input_size else {}
    local = {"file": pretrained, "custom_load": False} if isinstance(pretrained, str) else None
    return timm.create_model(name, pretrained=bool(pretrained), pretrained_cfg_overlay=local, num_classes=0, **sized)


def expected_normalisation(settings: ModelConfig) -> dict[str, Any]:
    """`model.mean` and `model.std` as the pretrained weights were trained with; many are not ImageNet's."""
    name = settings.backbone
    if not settings.pretrained or name in BACKBONES:
        return {}
    if name in VIDEO_BACKBONES:
        return {"model.mean": (0.45,) * 3, "model.std": (0.225,) * 3}
    card = _timm_card(name)
    return {"model.mean": card.mean, "model.std": card.std} if card else {}


def build_backbone(settings: ModelConfig, load_weights: bool) -> tuple[nn.Module, int]:
    """The backbone and its feature width. Without `load_weights` it awaits those of a saved model."""
    name, pretrained = settings.backbone, load_weights and settings.pretrained
    if isinstance(pretrained, str) and not (pretrained.endswith(".safetensors") and Path(pretrained).is_file()):
        raise InputError(f"model.pretrained must be true, false or a .safetensors file, not '{pretrained}'.")
    if name in BACKBONES and pretrained is True:
        raise InputError(f"{name} has no pretrained weights. Set model.pretrained=false.")
    try:
        if name in BACKBONES:
            backbone = BACKBONES[name]()
        elif name in VIDEO_BACKBONES:
            backbone = VideoBackbone(name, settings.segments, pretrained is True)
        else:
            backbone = _from_timm(name, pretrained, settings.size)
        if isinstance(pretrained, str) and (name in BACKBONES or name in VIDEO_BACKBONES):
            backbone.load_state_dict(load_file(pretrained))
    except Exception as error:  # the hub's client raises many kinds
        if not pretrained or isinstance(error, InputError):
            raise
        raise InputError(
            f"The pretrained weights of {name} could not be loaded: {error}\n"
            "Connect to the network once, set model.pretrained to a .safetensors file of them, "
            "or train from scratch with model.pretrained=false."
        ) from error
    width = getattr(backbone, "head_hidden_size", None) or backbone.num_features
    assert isinstance(width, int)
    return backbone, width
