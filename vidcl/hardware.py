"""Choosing the device and precision, and moving data there."""

from functools import cache

import numpy as np
import torch

from vidcl import distributed
from vidcl.errors import InputError
from vidcl.host_memory import host_capacity

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16, "int8": torch.int8}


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


def choose_precision(name: str, device: torch.device, trusts_cpu_bf16: bool = True, has_int8: bool = False) -> str:
    """`has_int8` says whether the encoder can run in int8."""
    if name == "int8" and not has_int8:
        raise InputError("train.precision=int8 needs model.temporal=subject or scene. Use train.precision=auto.")
    if name == "int8" and not (device.type == "cpu" and cpu_has_int8()):
        raise InputError("train.precision=int8 runs only on an x86 CPU with VNNI. Use train.precision=auto.")
    if name != "auto":
        return name
    # With AMX, products in bf16 are so fast that rounding their inputs to int8 may cost more than it saves.
    if device.type == "cpu" and has_int8 and cpu_has_int8() and not torch.cpu._is_amx_tile_supported():
        return "int8"
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if device.type == "cpu" and cpu_has_bf16() and trusts_cpu_bf16 else "fp32"


def cpu_has_bf16() -> bool:
    """oneDNN accepts bf16 on any AVX-512 CPU, but emulates it, slower than fp32, without the instructions."""
    return bool(torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def cpu_suits_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")


def pack_int8(weight: torch.Tensor) -> torch.Tensor:
    """int8 weights [outputs, inputs], laid out for `int8_product`."""
    return torch.ops.onednn.qlinear_prepack(weight, None)


def int8_product(levels: torch.Tensor, packed: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    """`levels @ weight.T * scales` in fp32. `levels` must be uint8: for int8, oneDNN has no fast kernel."""
    no_offsets = torch.zeros(len(scales), dtype=torch.int64)
    return torch.ops.onednn.qlinear_pointwise(
        levels, 1.0, 0, packed, scales, no_offsets, None, 1.0, 0, torch.float32, "none", [], ""
    )


@cache
def cpu_has_int8() -> bool:
    """Without the VNNI instructions oneDNN still multiplies in int8, but large sums overflow silently. So try one."""
    if not cpu_suits_onednn():
        return False
    levels, weight = torch.full((4, 64), 255, dtype=torch.uint8), torch.full((16, 64), 127, dtype=torch.int8)
    return bool((int8_product(levels, pack_int8(weight), torch.ones(16)) == 64 * 255 * 127).all())


def float_type(dtype: torch.dtype) -> torch.dtype:
    """The type of the products that are not in int8."""
    if dtype != torch.int8:
        return dtype
    return torch.bfloat16 if cpu_has_bf16() else torch.float32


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
