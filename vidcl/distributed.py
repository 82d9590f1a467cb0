"""Several processes under torchrun. With one process every function here does nothing.

Each rank encodes its share of a batch, and all ranks then hold the features of the whole batch.
Loss terms therefore never deal with ranks, and statistics such as IM's marginal are exact.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from vidcl.errors import InputError

T = TypeVar("T")


@contextmanager
def joined() -> Iterator[None]:
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or dist.is_initialized():
        yield
        return
    dist.init_process_group("cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo")
    try:
        yield
        # A gloo thread that still holds the last collective's tensors when Python exits aborts the process.
        dist.barrier()
    finally:
        dist.destroy_process_group()


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", 0))


def share(rows: int) -> slice:
    """This rank's rows of a batch. Every rank takes the whole of a batch too small to divide."""
    world = world_size()
    if rows < world:
        return slice(0, rows)
    return slice(rows * rank() // world, rows * (rank() + 1) // world)


def gather(local: torch.Tensor, rows: int) -> torch.Tensor:
    """Join the shares of a batch, so that averaging gradients over ranks gives the one-process gradient."""
    if len(local) == rows:
        return local
    mine = share(rows)
    whole = local.new_zeros((rows, *local.shape[1:]))
    whole[mine] = local.detach()
    dist.all_reduce(whole)
    whole[mine] += world_size() * (local - local.detach())
    return whole


def average(tensors: Iterable[torch.Tensor]) -> None:
    """Replace each tensor with its mean over ranks."""
    if world_size() == 1 or not (parts := list(tensors)):
        return
    flat = torch.cat([part.reshape(-1) for part in parts])
    dist.all_reduce(flat)
    for part, mean in zip(parts, (flat / world_size()).split([p.numel() for p in parts]), strict=True):
        part.copy_(mean.view(part.shape))


def highest(value: int) -> int:
    if world_size() == 1:
        return value
    tensor = torch.tensor(value)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return int(tensor)


def on_first_rank(work: Callable[[], T]) -> T:
    """Run `work` once, and give its result, or its complaint, to every rank."""
    if world_size() == 1:
        return work()
    outcome: list[Any] = [None, None]
    if rank() == 0:
        try:
            outcome[0] = work()
        except (InputError, OSError) as error:
            outcome[1] = str(error)
    dist.broadcast_object_list(outcome, device=torch.device("cpu"))
    if outcome[1] is not None:
        raise InputError(outcome[1])
    return outcome[0]
