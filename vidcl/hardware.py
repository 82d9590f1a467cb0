"""Choosing the device and precision, and moving data there."""

import numpy as np
import torch

from vidcl import distributed
from vidcl.errors import InputError
from vidcl.host_memory import host_capacity

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def choose_device(name: str) -> torch.device:
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if name == "auto":
        name = next(kind for kind, found in present.items() if found)
    if not present[name]:
        raise InputError(f"train.device={name}, but PyTorch finds no such device. Use train.device=auto.")
    if name != "cuda":
        return torch.device(name)
    torch.backends.cudnn.deterministic = True  # a resumed run must end as an unbroken one would
    torch.cuda.set_device(distributed.local_rank())
    return torch.device("cuda", distributed.local_rank())


def choose_precision(name: str, device: torch.device, trusts_cpu_bf16: bool = True) -> str:
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if device.type == "cpu" and cpu_has_bf16() and trusts_cpu_bf16 else "fp32"


def cpu_has_bf16() -> bool:
    """oneDNN accepts bf16 on any AVX-512 CPU, but emulates it, slower than fp32, without the instructions."""
    return bool(torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


def memory_capacity(device: torch.device) -> int:
    """Bytes that this process can hope to have on `device`."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    return host_capacity()


def stage(array: np.ndarray, device: torch.device) -> torch.Tensor:
    """A host tensor from which a copy to `device` does not block."""
    tensor = torch.from_numpy(array)
    if device.type != "cuda":
        return tensor
    with torch.cuda.device(device):  # a loader's thread would otherwise open a context on the first GPU
        return tensor.pin_memory()


def send(data: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    tensor = stage(np.ascontiguousarray(data), device) if isinstance(data, np.ndarray) else data
    return tensor.to(device, non_blocking=device.type == "cuda")
