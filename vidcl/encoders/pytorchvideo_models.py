"""The adapter of pytorchvideo's 3D networks."""

from typing import Any

import torch
from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.encoders.backbone import Backbone, Blueprint
from vidcl.errors import import_extra

# A function of pytorchvideo.models.hub, and the name of its Kinetics-400 checkpoint.
CHECKPOINTS = {"x3d_xs": "X3D_XS", "x3d_s": "X3D_S", "x3d_m": "X3D_M", "slow_r50": "SLOW_8x8_R50"}
_ADDRESS = "https://dl.fbaipublicfiles.com/pytorchvideo/model_zoo/kinetics/{}.pyth"


class Headless(nn.Module):
    """A 3D network without its classifier. It gives one feature vector a clip."""

    takes_clips = True
    num_features = 2048

    def __init__(self, network: Any) -> None:
        super().__init__()
        head = network.blocks[-1]
        # The published pools have a fixed kernel, which fits one clip length and size only.
        pooling = head.pool if hasattr(head.pool, "pool") else head
        pooling.pool = nn.AdaptiveAvgPool3d(1)
        self.blocks, self.pool = nn.Sequential(*network.blocks[:-1]), head.pool

    def forward(self, clips: torch.Tensor) -> torch.Tensor:
        return self.pool(self.blocks(clips)).flatten(1)


class PytorchvideoModel(Backbone):
    def __init__(self, settings: ModelConfig) -> None:
        super().__init__(settings)
        # In bf16 on a CPU, X3D's depthwise 3D convolutions are slower, and get wrong gradients.
        self.trusts_cpu_bf16 = not self.name.startswith("x3d")

    def defaults(self) -> dict[str, Any]:
        return {"model.mean": (0.45,) * 3, "model.std": (0.225,) * 3} if self.settings.pretrained else {}

    def pretraining_data(self) -> str:
        return "Kinetics-400"

    def architecture(self, blueprint: Blueprint) -> nn.Module:
        network = self._network()
        # Residual branches start switched off, and the temporal convolutions are in them. On classes
        # that differ in motion alone, nothing would switch them on.
        for module in network.modules():
            if getattr(module, "block_final_bn", False):
                nn.init.constant_(module.weight, 0.3)
        return Headless(network)

    def new(self) -> tuple[nn.Module, Blueprint]:
        if self.settings.pretrained is not True:
            return super().new()
        network, address = self._network(), _ADDRESS.format(CHECKPOINTS[self.name])
        saved = torch.hub.load_state_dict_from_url(address, map_location="cpu", weights_only=True)
        network.load_state_dict(saved["model_state"])
        return Headless(network), {}

    def _network(self) -> Any:
        return getattr(import_extra("pytorchvideo.models.hub", "pytorchvideo"), self.name)(pretrained=False)
