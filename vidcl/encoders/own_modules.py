"""Backbones that a plain function builds: vidcl's small networks, and those that plugins register."""

from collections.abc import Callable

from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.encoders.backbone import Backbone, Blueprint


class OwnModule(Backbone):
    def __init__(self, settings: ModelConfig, build: Callable[[], nn.Module]) -> None:
        super().__init__(settings)
        self._build = build

    def architecture(self, blueprint: Blueprint) -> nn.Module:
        return self._build()
