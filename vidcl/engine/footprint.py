"""Refusing at once a batch size that would run out of memory later."""

import math

import torch

from vidcl import distributed
from vidcl.config import Config
from vidcl.data.clips import Clips
from vidcl.errors import InputError
from vidcl.features.embedding import Embedder
from vidcl.hardware import memory_capacity
from vidcl.models.network import Batch, ClipNetwork

BASELINE_BYTES = 1.5e9  # the interpreter and libraries
USABLE = 0.9  # the system needs the rest
BACKWARD_FACTOR = 1.5  # gradients, workspace and fragmentation, on top of what the forward pass keeps


def activation_bytes(network: ClipNetwork, clip: Batch) -> int:
    """What one clip keeps for the backward pass, measured on a real forward pass."""
    whole = clip.inputs if clip.order is None else clip.inputs[clip.order]
    sample, sizes = whole[:1] if network.tail.per_frame else whole, []
    for clips in (1, 2):  # the difference leaves out the weights, which are kept too
        kept: dict[int, torch.Tensor] = {}

        def keep(tensor: torch.Tensor, kept: dict[int, torch.Tensor] = kept) -> None:
            kept[tensor.untyped_storage().data_ptr()] = tensor.detach()

        with network.evaluating(), torch.autograd.graph.saved_tensors_hooks(keep, lambda nothing: nothing):
            network.tail.forward(torch.stack([sample] * clips))
        sizes.append(sum(tensor.untyped_storage().nbytes() for tensor in kept.values()))
    return (sizes[1] - sizes[0]) * len(whole) // len(sample)


def check_batch_fits(config: Config, embedder: Embedder, clips: Clips, clips_a_step: int) -> None:
    network, device, train = embedder.network, embedder.feed.device, config.train
    try:
        each = activation_bytes(network, embedder.feed.request(clips[:1])())
    except (RuntimeError, AssertionError) as error:
        raise InputError(f"{config.model.backbone} cannot take model.size={config.model.size}: {error}") from error
    fixed = BASELINE_BYTES + 5 * sum(weight.nbytes for weight in network.parameters())
    variable = BACKWARD_FACTOR * each * clips_a_step / train.accumulate / distributed.world_size()
    capacity = memory_capacity(device)
    if fixed + variable > USABLE * capacity:
        share = (USABLE * capacity - fixed) / variable
        fix = "a smaller model.size or model.segments"
        if (fitting := int(train.batch_size * share)) > 0:
            parts = math.ceil(train.accumulate / share)
            fix = f"train.batch_size={fitting} or less, or keep the batch and set train.accumulate to {parts}"
        raise InputError(
            f"A step of {clips_a_step} clips needs about {(fixed + variable) / 1e9:.1f} GB, and the "
            f"{device.type} has {capacity / 1e9:.1f} GB. Use {fix}."
        )
