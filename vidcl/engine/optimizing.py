"""The optimiser of one task, and its schedule."""

import math
from collections.abc import Mapping

import torch

from vidcl.config.schema import TrainConfig

BACKBONE = "tail.backbone."
_SAVED = "optimizer/"


def rate_factor(settings: TrainConfig, done: int, per_epoch: int, total: int) -> float:
    """What the learning rates are multiplied by, after `done` of a task's `total` steps."""
    warm_up = settings.warmup_epochs * per_epoch
    rise = min((done + 1) / warm_up, 1.0) if warm_up else 1.0
    if settings.schedule == "cosine":
        return rise * (1 + math.cos(math.pi * (done / total))) / 2
    return rise * settings.lr_decay ** sum(done // per_epoch >= milestone for milestone in settings.milestones)


class Optimizer:
    """A torch optimiser that knows its parameters by name, so that it can gain some and be saved at any step."""

    def __init__(self, settings: TrainConfig, device: torch.device) -> None:
        self._settings = settings
        self._named: dict[str, torch.Tensor] = {}
        self._rates = settings.lr, settings.backbone_lr or settings.lr
        groups = [{"params": [], "lr": rate} for rate in self._rates]
        self.inner: torch.optim.Optimizer
        if settings.optimizer == "adamw":
            betas = settings.momentum, 0.999
            self.inner = torch.optim.AdamW(groups, betas=betas, weight_decay=settings.weight_decay, fused=True)
        else:
            kernels = {"fused": device.type == "cuda", "foreach": device.type == "cpu"}
            self.inner = torch.optim.SGD(
                groups, momentum=settings.momentum, weight_decay=settings.weight_decay, **kernels
            )

    def adopt(self, parameters: Mapping[str, torch.Tensor]) -> None:
        """Start training those of `parameters` that are new."""
        for name, weight in parameters.items():
            if self._named.get(name) is weight:
                continue
            if not any(weight is known for known in self._named.values()):
                self.inner.param_groups[name.startswith(BACKBONE)]["params"].append(weight)
                if self._settings.optimizer == "sgd" and self._settings.momentum:
                    # Made now, because fused SGD leaves them uninitialised when fp16 overflow skips its first step.
                    self.inner.state[weight]["momentum_buffer"] = torch.zeros_like(weight.data)
            self._named[name] = weight

    def scale_rates(self, factor: float) -> None:
        for group, rate in zip(self.inner.param_groups, self._rates, strict=True):
            group["lr"] = rate * factor

    def state(self) -> dict[str, torch.Tensor]:
        return {
            f"{_SAVED}{kind}/{name}": value
            for name, weight in self._named.items()
            for kind, value in self.inner.state.get(weight, {}).items()
        }

    def restore(self, state: Mapping[str, torch.Tensor]) -> None:
        for key, value in state.items():
            kind, _, name = key.removeprefix(_SAVED).partition("/")
            if key.startswith(_SAVED) and (weight := self._named.get(name)) is not None:
                # In the weight's own memory layout, which the fused kernels assume.
                restored = value.to(weight.device) if kind == "step" else torch.empty_like(weight.data).copy_(value)
                self.inner.state[weight][kind] = restored
