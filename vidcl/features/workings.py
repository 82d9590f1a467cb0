"""What a fit has worked out that spares the next fit work. No result depends on it, beyond rounding."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor


def _fingerprint(inputs: Sequence[Tensor]) -> Tensor:
    digest = hashlib.sha256()
    for tensor in inputs:
        digest.update(f"{tensor.dtype}{tensor.shape}".encode())
        digest.update(tensor.contiguous().numpy().data)
    return torch.frombuffer(bytearray(digest.digest()), dtype=torch.uint8)


@dataclass
class Workings:
    """Its dictionary and its tensors are replaced and never changed, so shallow copies are independent."""

    tensors: dict[str, Tensor] = field(default_factory=dict)
    # The clips that its sums are over. Taking a clip out of a sum needs its features, which the memory may have lost.
    features: Tensor = field(default_factory=lambda: torch.zeros(0, 0))
    digests: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint64))

    def section(self, name: str) -> dict[str, Tensor]:
        return {key.removeprefix(f"{name}/"): t for key, t in self.tensors.items() if key.startswith(f"{name}/")}

    def keep(self, name: str, tensors: Mapping[str, Tensor]) -> None:
        others = {key: tensor for key, tensor in self.tensors.items() if not key.startswith(f"{name}/")}
        self.tensors = others | {f"{name}/{key}": tensor for key, tensor in tensors.items()}

    def remembered(self, name: str, inputs: Sequence[Tensor], compute: Callable[[], Tensor]) -> Tensor:
        """The result of `compute`, which must depend on nothing but `inputs`. It runs only if they have changed."""
        fingerprint, kept = _fingerprint(inputs), self.section(name)
        if not (kept and kept["fingerprint"].equal(fingerprint)):
            self.keep(name, kept := {"fingerprint": fingerprint, "result": compute()})
        return kept["result"]
