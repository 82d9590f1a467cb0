"""Backbones by name."""

from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path

from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.encoders.backbone import Backbone, Blueprint
from vidcl.encoders.own_modules import OwnModule
from vidcl.encoders.pytorchvideo_models import CHECKPOINTS, PytorchvideoModel
from vidcl.encoders.small_resnet import SmallResNet
from vidcl.encoders.subject.networks import SubjectAndScene
from vidcl.encoders.timm_models import TimmModel, is_timm_model, resnet50_with_small_stem, timm_names
from vidcl.encoders.transformers_models import TransformersModel, is_transformers_name
from vidcl.errors import InputError, suggestion

# Functions that build a module as vidcl/encoders/backbone.py describes it. Plugins add their own.
BACKBONES: dict[str, Callable[[], nn.Module]] = {
    "cifar_resnet18": lambda: SmallResNet(width=64),
    "slim_resnet18": lambda: SmallResNet(width=16),
    "cifar_resnet50": resnet50_with_small_stem,
}


def find_backbone(settings: ModelConfig) -> Backbone:
    backbone = _by_name(settings)
    return SubjectAndScene(settings, backbone) if settings.temporal == "subject" else backbone


def _by_name(settings: ModelConfig) -> Backbone:
    name = settings.backbone
    if name in BACKBONES:
        return OwnModule(settings, BACKBONES[name])
    if name in CHECKPOINTS:
        return PytorchvideoModel(settings)
    if is_transformers_name(name):
        return TransformersModel(settings)
    if is_timm_model(name):
        return TimmModel(settings)
    own = [*BACKBONES, *CHECKPOINTS]
    raise InputError(
        f"Unknown model.backbone '{name}'. {suggestion(name, get_close_matches(name, [*own, *timm_names()]) or own)} "
        "Any model of timm works too, as does the hub id or the folder of a transformers model."
    )


def new_backbone(backbone: Backbone) -> tuple[nn.Module, Blueprint]:
    """The module with its first weights, and what a saved model needs to build it again."""
    pretrained = backbone.settings.pretrained
    if isinstance(pretrained, str) and not (pretrained.endswith(".safetensors") and Path(pretrained).is_file()):
        raise InputError(f"model.pretrained must be true, false or a .safetensors file, not '{pretrained}'.")
    try:
        return backbone.new()
    except Exception as error:  # the hub's client raises many kinds
        if not pretrained or isinstance(error, InputError):
            raise
        raise InputError(
            f"The pretrained weights of {backbone.name} could not be loaded: {error}\n"
            "Connect to the network once, set model.pretrained to a .safetensors file of them, "
            "or train from scratch with model.pretrained=false."
        ) from error


def pretraining_data(settings: ModelConfig) -> str:
    """What the first weights were trained on. A benchmark's result means little without it."""
    if not settings.pretrained:
        return "none"
    known = find_backbone(settings).pretraining_data() if settings.pretrained is True else None
    return known or "not known"
