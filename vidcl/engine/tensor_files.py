"""A safetensors file as pieces that share the tensors' memory. The library's `save` copies all of them twice."""

import json
from collections.abc import Mapping

import torch
from safetensors.torch import save


def _type_name(tensor: torch.Tensor) -> str:
    return json.loads(save({"empty": tensor.new_empty(0)})[8:])["empty"]["dtype"]


def file_pieces(tensors: Mapping[str, torch.Tensor]) -> list[memoryview]:
    """What to write, in order: the header, and then each tensor."""
    header, pieces, end = {}, [], 0
    # The widest types come first, so that every tensor is aligned.
    for name in sorted(tensors, key=lambda name: (-tensors[name].element_size(), name)):
        tensor = tensors[name].detach().cpu()
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": _type_name(tensor), "shape": list(tensor.shape), "data_offsets": [start, end]}
        if tensor.numel():
            pieces.append(tensor.contiguous().view(-1).as_strided([tensor.numel()], [1]).view(torch.uint8).numpy().data)
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    return [memoryview(len(text).to_bytes(8, "little") + text), *pieces]
