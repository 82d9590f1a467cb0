"""The features of clips without labels. They stay in the model, so that every later fit learns from them too."""

from collections.abc import Mapping

import numpy as np
import torch

from vidcl.data import origins
from vidcl.data.origins import LearntClip, Origins

MOST_CLIPS = 4000


class Unlabelled:
    """Rows are sorted by digest, and past the limit the first stay: a random sample, however the clips arrived."""

    def __init__(self) -> None:
        self.digests, self.features = np.zeros(0, np.uint64), torch.zeros(0, 0, dtype=torch.half)
        self.origins: Origins = {}

    def __len__(self) -> int:
        return len(self.digests)

    def wanted(self, digests: np.ndarray) -> np.ndarray:
        """A mask of the clips that are new to it, and that it has room for."""
        return np.isin(digests, np.setdiff1d(np.union1d(self.digests, digests)[:MOST_CLIPS], self.digests))

    def add(self, digests: np.ndarray, features: torch.Tensor, their_origins: Origins) -> None:
        self.features = torch.cat([self.features, features.half()]) if len(self) else features.half()
        self.digests, self.origins = np.concatenate([self.digests, digests]), self.origins | their_origins
        self._keep(np.argsort(self.digests)[:MOST_CLIPS])

    def remove(self, digests: np.ndarray) -> None:
        self._keep(np.flatnonzero(~np.isin(self.digests, digests)))

    def _keep(self, rows: np.ndarray) -> None:
        self.digests, self.features = self.digests[rows], self.features[rows]
        self.origins = {digest: self.origins[digest] for digest in self.digests.tolist() if digest in self.origins}

    def clips(self) -> list[LearntClip]:
        return [LearntClip.of(digest, None, self.origins) for digest in self.digests.tolist()]

    def state_dict(self) -> dict[str, torch.Tensor]:
        if not len(self):
            return {}
        arrays = {"digests": self.digests.view(np.int64), "origins": origins.pack(self.origins, self.digests)}
        return {name: torch.from_numpy(array) for name, array in arrays.items()} | {"features": self.features}

    def load_state_dict(self, state: Mapping[str, torch.Tensor]) -> None:
        if state:
            self.digests, self.features = state["digests"].numpy().view(np.uint64), state["features"]
            self.origins = origins.unpack(state["origins"].numpy(), self.digests)

    def remap(self, old_to_new: np.ndarray) -> None:
        pass
