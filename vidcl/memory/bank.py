"""The memory of a frozen network. Its features never go stale, so they are kept instead of frames."""

from dataclasses import dataclass, fields

import numpy as np
import torch

from vidcl.data.clips import Clips
from vidcl.data.decoding.jobs import short_digest


@dataclass(frozen=True)
class FeatureBank:
    """Rows are sorted by their clips' digests: an order that is random, and the same however they arrived."""

    features: torch.Tensor
    labels: torch.Tensor
    digests: torch.Tensor
    groups: torch.Tensor

    @classmethod
    def of(cls, clips: Clips, features: torch.Tensor) -> "FeatureBank":
        groups = np.array([short_digest(group.encode(errors="replace")) for group in clips.groups], np.uint64)
        columns = clips.labels, clips.column("digest").view(np.int64), groups.view(np.int64)
        return cls(features.cpu().half(), *map(torch.from_numpy, columns))

    def __len__(self) -> int:
        return len(self.labels)

    def tensors(self) -> dict[str, torch.Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def nbytes(self) -> int:
        return sum(tensor.nbytes for tensor in self.tensors().values())

    def merged(self, other: "FeatureBank | None", capacity: int) -> "FeatureBank":
        """Both banks' rows. Past `capacity`, the largest classes are cut back to a common size."""
        parts = [self.tensors(), *([other.tensors()] if other else [])]
        joined = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
        order = joined["digests"].argsort(stable=True)
        labels = joined["labels"][order]
        counts = labels.bincount()
        quota = int(counts.max())
        while quota > 1 and counts.clamp_max(quota).sum() > capacity:
            quota -= 1
        kept = torch.cat([torch.where(labels == label)[0][:quota] for label in range(len(counts))]).sort().values
        return FeatureBank(**{name: tensor[order[kept]] for name, tensor in joined.items()})
