"""Building a backbone, and dividing it into the frozen encoder and the trainable tail."""

from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.encoders.backbone import output_width, takes_clips, token_width
from vidcl.encoders.cutting import cut_after
from vidcl.encoders.descriptor import Descriptor
from vidcl.encoders.encoder import Encoder, FeatureBlocks, PatchEncoder, PlainEncoder
from vidcl.encoders.pixels import Pixels
from vidcl.encoders.scene import SceneEncoder
from vidcl.encoders.subject.encoder import SubjectEncoder
from vidcl.encoders.subject.finding import MAP
from vidcl.encoders.subject.networks import OTHER_RECIPE, Networks
from vidcl.encoders.temporal_shift import add_temporal_shift
from vidcl.errors import InputError
from vidcl.models.tails import Tail


def check_model(settings: ModelConfig, freeze: str) -> None:
    """Refuse settings that cannot go together, whatever the backbone is."""
    if settings.temporal in ("descriptor", "subject", "scene") and (freeze, settings.tokens) != ("all", "frames"):
        raise InputError(f"model.temporal={settings.temporal} needs model.freeze=all and model.tokens=frames.")
    if settings.temporal == "descriptor" and (settings.segments < 4 or settings.segments % settings.keyframes):
        raise InputError("model.temporal=descriptor needs model.segments of 4 or more, a multiple of model.keyframes.")
    if (settings.temporal == "subject") != (settings.scene is not None):
        raise InputError(f"model.scene and model.temporal=subject need each other. {OTHER_RECIPE}")
    odd_shape = settings.segments < 8 or settings.segments % 2 or settings.size % MAP or settings.bottleneck
    if settings.temporal == "subject" and odd_shape:
        raise InputError(
            "model.temporal=subject needs an even model.segments of 8 or more, a model.size that is a multiple of "
            f"{MAP}, and no model.bottleneck. {OTHER_RECIPE}"
        )
    if settings.temporal == "tsm" and settings.segments < 2:
        raise InputError("model.temporal=tsm needs model.segments of 2 or more.")
    if settings.tokens == "patches" and (settings.tail, freeze) != ("temporal", "all"):
        raise InputError("model.tokens=patches needs model.tail=temporal and model.freeze=all.")
    if settings.text and freeze == "none":
        raise InputError("model.text=true needs a frozen encoder. Set model.freeze to all, or to a layer.")


def divide(backbone: nn.Module, settings: ModelConfig, freeze: str) -> tuple[Encoder | None, Tail]:
    """`freeze` is `none`, `all`, or the name of the last frozen layer."""
    text_tower = backbone._modules.pop("text_tower", None)
    if settings.text and text_tower is None:
        raise InputError(f"model.text=true, but {settings.backbone} has no text tower.")
    encoder, tail = _divide(backbone, settings, freeze)
    if encoder:
        encoder.text_tower = text_tower if settings.text else None
        encoder.eval().requires_grad_(False)
    return encoder, tail


def _divide(backbone: nn.Module, settings: ModelConfig, freeze: str) -> tuple[Encoder | None, Tail]:
    encoder: Encoder
    if settings.temporal in ("subject", "scene"):
        encoder = (
            SubjectEncoder(backbone, settings) if isinstance(backbone, Networks) else SceneEncoder(backbone, settings)
        )
        assert encoder.spec.blocks
        return encoder, Tail(settings, encoder.spec.blocks, backbone=None, pixels=None)
    if settings.temporal == "tsm":
        if takes_clips(backbone):
            raise InputError(f"{settings.backbone} models time itself. Use model.temporal=tsn with it.")
        add_temporal_shift(backbone, settings.segments)
    pixels, output = Pixels(settings, takes_clips(backbone)), FeatureBlocks((output_width(backbone),))
    if freeze == "none":
        return None, Tail(settings, output, backbone, pixels)
    rest = None
    if freeze != "all":
        frozen, rest = cut_after(backbone, freeze, pixels.sample)
        encoder = PlainEncoder(frozen, pixels, settings, blocks=None)
    elif settings.temporal == "descriptor":
        encoder = Descriptor(backbone, pixels, settings)
    elif settings.tokens == "patches":
        tokens = FeatureBlocks((token_width(backbone, "model.tokens=patches"),))
        encoder = PatchEncoder(backbone, pixels, settings, tokens)
    else:
        encoder = PlainEncoder(backbone, pixels, settings, output)
    return encoder, Tail(settings, encoder.spec.blocks or output, rest, pixels=None)
