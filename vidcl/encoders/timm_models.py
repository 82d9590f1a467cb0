"""The adapter of timm's image models."""

from typing import Any

from torch import nn

from vidcl.encoders.backbone import Backbone, Blueprint
from vidcl.errors import InputError, suggestion

# timm names a model's training data in its tag, as in `resnet50.a1_in1k`.
_DATA_BY_TAG = {
    "in1k": "ImageNet-1k",
    "in12k": "ImageNet-12k",
    "in21k": "ImageNet-21k",
    "in22k": "ImageNet-22k",
    "lvd142m": "LVD-142M",
    "lvd1689m": "LVD-1689M",
    "openai": "WIT-400M",
    "laion400m": "LAION-400M",
    "laion2b": "LAION-2B",
    "datacompxl": "DataComp-1B",
    "metaclip": "MetaCLIP",
    "dfn2b": "DFN-2B",
    "dfn5b": "DFN-5B",
    "webli": "WebLI",
}


def is_timm_model(name: str) -> bool:
    import timm

    # A `hf-hub:` or `local-dir:` name would let a stranger's model folder choose what is fetched or read.
    return ":" not in name and timm.is_model(name)


def timm_names() -> list[str]:
    import timm

    return [*timm.list_models(), *timm.list_pretrained()]


def resnet50_with_small_stem() -> nn.Module:
    import timm

    backbone = timm.create_model("resnet50", num_classes=0)
    backbone.conv1, backbone.maxpool = nn.Conv2d(3, 64, 3, 1, 1, bias=False), nn.Identity()
    return backbone


class TimmModel(Backbone):
    def _card(self) -> Any:
        """What timm records of the model's weights, or None."""
        import timm

        if "." in self.name and self.name not in timm.list_pretrained():
            raise InputError(f"timm has no weights named '{self.name}'. {suggestion(self.name, timm_names())}")
        return timm.get_pretrained_cfg(self.name)

    def published_size(self) -> int:
        card = self._card()
        return card.input_size[1] if card else self.settings.size

    def defaults(self) -> dict[str, Any]:
        card = self._card()
        if not (self.settings.pretrained and card):
            return {}
        # timm builds these with GELU, and says in a note that they were trained with QuickGELU.
        quick = "quickgelu" not in self.name and any("QuickGELU" in note for note in card.notes or ())
        return {"model.mean": card.mean, "model.std": card.std} | ({"model.activation": "quick_gelu"} if quick else {})

    def pretraining_data(self) -> str | None:
        card = self._card()
        words = (card.tag or "").split("_") if card else []
        return ", ".join(_DATA_BY_TAG[word] for word in words if word in _DATA_BY_TAG) or None

    def architecture(self, blueprint: Blueprint) -> nn.Module:
        return self._create(pretrained=False)

    def new(self) -> tuple[nn.Module, Blueprint]:
        return self._create(self.settings.pretrained), {}

    def _create(self, pretrained: bool | str) -> nn.Module:
        import timm

        card, options = self._card(), dict[str, Any]()
        if card and card.fixed_input_size:
            options["img_size"] = self.settings.size
        if self.settings.activation != "default":
            options["act_layer"] = self.settings.activation
        if isinstance(pretrained, str):
            options["pretrained_cfg_overlay"] = {"file": pretrained, "custom_load": False}
        return timm.create_model(self.name, pretrained=bool(pretrained), num_classes=0, **options)
