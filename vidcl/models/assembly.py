"""Building a backbone, and dividing it into the frozen encoder and the trainable tail."""

from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.encoders.backbone import output_width, takes_clips, token_width
from vidcl.encoders.cutting import cut_after
from vidcl.encoders.descriptor import Descriptor
from vidcl.encoders.encoder import Encoder, FeatureBlocks, PatchEncoder
from vidcl.encoders.pixels import Pixels
from vidcl.encoders.temporal_shift import add_temporal_shift
from vidcl.errors import InputError
from vidcl.models.tails import Tail


def check_model(settings: ModelConfig, freeze: str) -> None:
    """Refuse settings that cannot go together, whatever the backbone is."""
    if settings.temporal == "descriptor":
        if freeze != "all":
            raise InputError("model.temporal=descriptor cannot be trained. Use model.freeze=all, or tsn or tsm.")
        if settings.segments < 4 or settings.segments % settings.keyframes or settings.tokens != "frames":
            raise InputError(
                "model.temporal=descriptor needs model.segments to be 4 or more and a multiple of model.keyframes, "
                "and model.tokens=frames."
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
        encoder = Encoder(frozen, pixels, settings, blocks=None)
    elif settings.temporal == "descriptor":
        encoder = Descriptor(backbone, pixels, settings)
    elif settings.tokens == "patches":
        tokens = FeatureBlocks((token_width(backbone, "model.tokens=patches"),))
        encoder = PatchEncoder(backbone, pixels, settings, tokens)
    else:
        encoder = Encoder(backbone, pixels, settings, output)
    encoder.text_tower = text_tower if settings.text else None
    return encoder.eval().requires_grad_(False), Tail(settings, encoder.spec.blocks or output, rest, pixels=None)
