"""The adapter of video and vision-language models from transformers, named by their hub id or their folder."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn

from vidcl.encoders import vision_towers
from vidcl.encoders.backbone import Backbone, Blueprint
from vidcl.encoders.text_tower import TextTower, padded_tokenizer
from vidcl.errors import InputError


class Kind(NamedTuple):
    model_class: str  # its name in transformers
    tower: type[vision_towers.VisionTower]
    crop: str  # what its image processor does, unless the model's own file says otherwise


# By the `model_type` of config.json.
KINDS = {
    "xclip": Kind("XCLIPModel", vision_towers.XClip, "centre"),
    "clip": Kind("CLIPModel", vision_towers.Clip, "centre"),
    "siglip": Kind("SiglipModel", vision_towers.Siglip, "whole"),
    "videomae": Kind("VideoMAEForVideoClassification", vision_towers.VideoMae, "centre"),
}
# The first entry whose words are all in a hub id gives its data.
_DATA_BY_NAME = {
    ("microsoft/xclip", "kinetics-600"): "WIT-400M, Kinetics-600",
    ("microsoft/xclip", "ucf"): "WIT-400M, Kinetics-400, UCF-101",
    ("microsoft/xclip", "hmdb"): "WIT-400M, Kinetics-400, HMDB51",
    ("microsoft/xclip",): "WIT-400M, Kinetics-400",
    ("openai/clip",): "WIT-400M",
    ("google/siglip",): "WebLI",
    ("mcg-nju/videomae", "ssv2"): "Something-Something v2",
    ("mcg-nju/videomae",): "Kinetics-400",
}
_BICUBIC = 3  # Pillow's number for it


def is_transformers_name(name: str) -> bool:
    return "/" in name and not name.startswith(("hf-hub:", "hf_hub:", "local-dir:"))


def _inert(config: Mapping[str, Any]) -> dict[str, Any]:
    """Only the sizes, switches and activations of a config. Its other text can name code or kernels to fetch."""
    kept: dict[str, Any] = {}
    for key, value in config.items():
        if key in ("vision_config", "text_config") and isinstance(value, Mapping):
            kept[key] = _inert(value)
        elif isinstance(value, bool | int | float) or key == "model_type" or key.endswith("hidden_act"):
            kept[key] = value
    return kept


@contextmanager
def _quietly() -> Iterator[None]:
    """transformers would draw a bar for each load, and list the classifier's weights that go unused."""
    from transformers.utils import logging

    verbosity, had_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bars:
            logging.enable_progress_bar()


class TransformersModel(Backbone):
    @property
    def has_int8(self) -> bool:
        return self.settings.temporal == "scene"

    def defaults(self) -> dict[str, Any]:
        kind, processor = self._kind(self._published), self._read("preprocessor_config.json")
        vision = self._published.get("vision_config") or self._published
        defaults = {
            "model.size": vision.get("image_size"),
            "model.segments": vision.get("num_frames") if kind.tower.takes_clips else None,
            "model.mean": processor.get("image_mean"),
            "model.std": processor.get("image_std"),
            "augment.crop": kind.crop if processor.get("do_center_crop", True) else "whole",
            "augment.interpolation": "bicubic" if processor.get("resample") == _BICUBIC else "bilinear",
        }
        return {key: value for key, value in defaults.items() if value is not None}

    def pretraining_data(self) -> str | None:
        name = self.name.casefold()
        return next((data for words, data in _DATA_BY_NAME.items() if all(word in name for word in words)), None)

    def architecture(self, blueprint: Blueprint) -> nn.Module:
        from transformers.initialization import no_init_weights

        model_class, config = self._class_and_config(json.loads(blueprint["config"]))
        with no_init_weights(), _quietly():
            return self._towers(model_class(config), blueprint)

    def new(self) -> tuple[nn.Module, Blueprint]:
        if isinstance(self.settings.pretrained, str):
            raise InputError("For weights of a transformers model on disk, set model.backbone to their folder.")
        with _quietly():
            model_class, config = self._class_and_config(self._published)
            # With the library's defaults spelt out, which a later version of it may change.
            blueprint = {"config": json.dumps(_inert(config.to_dict()), sort_keys=True)}
            model = self._load(model_class, config) if self.settings.pretrained else model_class(config)
            if self.settings.text and hasattr(model, "text_model"):
                blueprint["tokenizer"] = self._tokenizer(config.text_config.max_position_embeddings)
        return self._towers(model, blueprint), blueprint

    def _tokenizer(self, length: int) -> str:
        pad = self._read("tokenizer_config.json").get("pad_token") or ""
        pad_token = pad["content"] if isinstance(pad, dict) else pad
        return padded_tokenizer(json.dumps(self._read("tokenizer.json")), pad_token, length)

    def _load(self, model_class: Any, config: Any) -> nn.Module:
        model, report = model_class.from_pretrained(
            self.name, config=config, dtype=torch.float32, output_loading_info=True
        )
        # transformers fills what a checkpoint lacks with random numbers. Only a classifier may be absent.
        if missing := [key for key in report["missing_keys"] if not key.startswith(("classifier.", "fc_norm."))]:
            raise InputError(f"The checkpoint of {self.name} lacks {len(missing)} weights, such as {min(missing)}.")
        return model

    def _towers(self, model: Any, blueprint: Blueprint) -> nn.Module:
        tower = KINDS[model.config.model_type].tower(model)  # type: ignore[call-arg]
        vision = getattr(model.config, "vision_config", model.config)
        needs = {"size": vision.image_size} | ({"segments": vision.num_frames} if tower.takes_clips else {})
        repeats_frames = self.settings.temporal == "scene" and isinstance(tower, vision_towers.XClip)
        if repeats_frames and needs.pop("segments") % self.settings.segments:
            raise InputError(f"{self.name} needs a model.segments that divides {vision.num_frames}.")
        for key, value in needs.items():
            if getattr(self.settings, key) != value:
                raise InputError(f"{self.name} needs model.{key}={value}.")
        if "tokenizer" in blueprint:
            tower.text_tower = TextTower(model, blueprint["tokenizer"])
        return tower

    def _class_and_config(self, values: Mapping[str, Any]) -> tuple[Any, Any]:
        import transformers

        model_class = getattr(transformers, self._kind(values).model_class)
        with _quietly():
            return model_class, model_class.config_class.from_dict(_inert(values))

    def _kind(self, config: Mapping[str, Any]) -> Kind:
        if config.get("model_type") not in KINDS:
            raise InputError(
                f"{self.name} is a '{config.get('model_type')}' model, and vidcl reads {', '.join(KINDS)} models "
                "from transformers. Use its name in timm, or register it as a backbone of your own."
            )
        return KINDS[config["model_type"]]

    @cached_property
    def _published(self) -> dict[str, Any]:
        return self._read("config.json")

    def _read(self, file: str) -> dict[str, Any]:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        try:
            if Path(self.name).is_dir():
                return json.loads((Path(self.name) / file).read_bytes())
            cached = try_to_load_from_cache(self.name, file)
            return json.loads(
                Path(cached if isinstance(cached, str) else hf_hub_download(self.name, file)).read_bytes()
            )
        except Exception as error:  # the hub's client raises many kinds
            raise InputError(
                f"The {file} of model.backbone '{self.name}' could not be read: {error}\n"
                "Check the name and connect to the network once, or set model.backbone to a folder with the model."
            ) from error
