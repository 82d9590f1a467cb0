"""Refusing at once a batch size that would run out of memory later."""

import torch

from vidcl import distributed
from vidcl.config import Config
from vidcl.errors import InputError
from vidcl.hardware import memory_capacity
from vidcl.models.network import ClipNetwork

BASELINE_BYTES = 1.5e9  # the interpreter and libraries
USABLE = 0.9  # the system needs the rest
BACKWARD_FACTOR = 1.5  # gradients, workspace and fragmentation, on top of what the forward pass keeps


def activation_bytes(network: ClipNetwork, device: torch.device) -> int:
    """What one clip keeps for the backward pass, measured on a real forward pass."""
    settings, sizes = network.settings, []
    frames = 1 if network.per_frame else settings.segments
    for clips in (1, 2):  # the difference leaves out the weights, which are kept too
        kept: dict[int, torch.Tensor] = {}

        def keep(tensor: torch.Tensor, kept: dict[int, torch.Tensor] = kept) -> None:
            kept[tensor.untyped_storage().data_ptr()] = tensor.detach()

        pixels = torch.zeros(clips * frames, settings.size, settings.size, 3, dtype=torch.uint8, device=device)
        with network.evaluating(), torch.autograd.graph.saved_tensors_hooks(keep, lambda nothing: nothing):
            try:
                network.trunk.forward(pixels)
            except (RuntimeError, AssertionError) as error:
                raise InputError(f"{settings.backbone} cannot take model.size={settings.size}: {error}") from error
        sizes.append(sum(tensor.untyped_storage().nbytes() for tensor in kept.values()))
    return (sizes[1] - sizes[0]) * settings.segments // frames


def check_batch_fits(config: Config, network: ClipNetwork, clips_a_step: int, device: torch.device) -> None:
    fixed = BASELINE_BYTES + 5 * sum(weight.nbytes for weight in network.parameters())
    variable = BACKWARD_FACTOR * activation_bytes(network, device) * clips_a_step / distributed.world_size()
    capacity = memory_capacity(device)
    if fixed + variable > USABLE * capacity:
        fitting = int(config.train.batch_size * (USABLE * capacity - fixed) / variable)
        fix = f"train.batch_size={fitting} or less" if fitting > 0 else "a smaller model.size or model.segments"
        raise InputError(
            f"A step of {clips_a_step} clips needs about {(fixed + variable) / 1e9:.1f} GB, and the "
            f"{device.type} has {capacity / 1e9:.1f} GB. Use {fix}."
        )
