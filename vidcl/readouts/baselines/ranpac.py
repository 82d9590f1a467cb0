"""RanPAC (McDonnell et al., NeurIPS 2023), without its adaptation of the backbone in the first task."""

from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeInt, PositiveFloat
from torch import Tensor

from vidcl.features.examples import Examples
from vidcl.models.head import ABSENT
from vidcl.readouts.base import HeldOut, Readout, ReadoutOptions
from vidcl.readouts.baselines.base import held_out_fifth
from vidcl.seeding import stream

PENALTIES = tuple(10.0**power for power in range(-8, 9))
SELECTION_CLIPS = 4000  # as many as the authors fit to when they choose the penalty for a task of CIFAR-100
CHUNK = 2048  # clips that are projected at once


class RanpacOptions(ReadoutOptions):
    width: Annotated[int, Field(ge=1, le=30_000)] = 10_000  # of the projection: the authors' M
    penalty: PositiveFloat | None = None  # by default, the power of ten with the least held-out squared error
    seed: NonNegativeInt = 0  # of the projection


class Ranpac(Readout):
    """Ridge regression to one-hot labels, with no bias, on relu(features @ W) for a fixed standard normal W."""

    Options = RanpacOptions
    usual_temperature = 0.1
    projection: Tensor
    weight: Tensor
    present: Tensor

    def fit(self, examples: Examples) -> HeldOut:
        features, targets = examples.features, F.one_hot(examples.labels, examples.classes).double()
        if not hasattr(self, "projection"):
            shape = features.shape[1], self.options.width
            drawn = stream(self.options.seed, "random projection").standard_normal(shape, "float32")
            self.register_buffer("projection", torch.from_numpy(drawn))
        self.cpu()
        held = held_out_fifth(examples)
        penalty, scores = self._choose_penalty(features, targets, held)
        self.register_buffer("weight", self._solve(features, targets, penalty).T.float().contiguous())
        self.register_buffer("present", targets.any(0))
        return HeldOut(scores.float(), torch.where(held)[0])

    def forward(self, features: Tensor) -> Tensor:
        return torch.where(self.present, F.linear(self._project(features), self.weight), ABSENT)

    def _project(self, features: Tensor) -> Tensor:
        return (features @ self.projection).relu_()

    def _choose_penalty(self, features: Tensor, targets: Tensor, held: Tensor) -> tuple[float, Tensor]:
        """The penalty, and the scores that it gives the held-out clips. One decomposition serves all penalties."""
        penalties = [self.options.penalty] if self.options.penalty else PENALTIES
        if not held.any():
            return penalties[len(penalties) // 2], targets[held]
        others = torch.where(~held)[0]
        others = others[stream("penalty's clips").permutation(len(others))[:SELECTION_CLIPS]]
        hidden = self._project(features[others]).double()
        values, vectors = torch.linalg.eigh(hidden @ hidden.T)
        kept = values > 1e-12 * values[-1]  # the rest is rounding, which the smallest penalties would blow up
        values, vectors = values[kept], vectors[:, kept]
        products = torch.cat([self._project(part).double() @ hidden.T for part in features[held].split(CHUNK)])
        left, right = products @ vectors, vectors.T @ targets[others]
        scores = {penalty: left @ (right / (values[:, None] + penalty)) for penalty in penalties}
        return min(scores.items(), key=lambda pair: float(F.mse_loss(pair[1], targets[held])))

    def _solve(self, features: Tensor, targets: Tensor, penalty: float) -> Tensor:
        """[width, classes], from whichever of the primal and dual forms is smaller."""
        width = self.options.width
        if len(features) < width:
            hidden = self._project(features).double()
            return hidden.T @ _solve_penalised(hidden @ hidden.T, targets, penalty)
        gram, sums = targets.new_zeros(width, width), targets.new_zeros(width, targets.shape[1])
        for part, own_targets in zip(features.split(CHUNK), targets.split(CHUNK), strict=True):
            hidden = self._project(part).double()
            gram.addmm_(hidden.T, hidden)
            sums.addmm_(hidden.T, own_targets)
        return _solve_penalised(gram, sums, penalty)


def _solve_penalised(gram: Tensor, right: Tensor, penalty: float) -> Tensor:
    """A penalty below the rounding of `gram` is raised, since repeated clips would make the system singular."""
    gram.diagonal().add_(max(penalty, 1e-12 * float(gram.trace())))
    return torch.cholesky_solve(right, torch.linalg.cholesky(gram))
