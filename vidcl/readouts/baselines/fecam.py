"""FeCAM (Goswami et al., NeurIPS 2023), in the form that its authors use on a pretrained transformer."""

import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, model_validator
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from vidcl.models.head import ABSENT
from vidcl.readouts.base import ReadoutOptions
from vidcl.readouts.baselines.base import ClassStatistics

LEAST_VARIANCE = 1e-12  # a class of one clip has none, and so gets the Euclidean distance


class FecamOptions(ReadoutOptions):
    shrink_diagonal: PositiveFloat = 1.0  # the authors' alpha1
    shrink_off_diagonal: NonNegativeFloat = 0.0  # their alpha2

    @model_validator(mode="after")
    def check_positive_definite(self) -> "FecamOptions":
        if self.shrink_off_diagonal > self.shrink_diagonal:
            raise ValueError("shrink_off_diagonal must not exceed shrink_diagonal")
        return self


class Fecam(ClassStatistics):
    """Minus the squared Mahalanobis distance of a unit feature from each class's mean, by that class's correlations.

    A class's covariance is shrunk by adding multiples of its mean diagonal entry to the diagonal, and of its mean other
    entry to the rest. The result is a multiple of the identity plus a matrix whose rank is at most the number of clips,
    so its inverse is kept in that form, and never as D x D numbers.
    """

    Options = FecamOptions
    means: Tensor  # [classes, D]
    scales: Tensor  # [classes, D]
    directions: Tensor  # [classes, rank, D]
    gains: Tensor  # [classes, rank]: how much more than the identity the inverse has along each direction
    present: Tensor

    def describe(self, by_class: list[Tensor]) -> dict[str, Tensor]:
        described = zip(*(self._of_class(F.normalize(part.double(), dim=1)) for part in by_class), strict=True)
        columns = (pad_sequence(list(column), batch_first=True).float() for column in described)
        return dict(zip(("means", "scales", "directions", "gains"), columns, strict=True))

    def _of_class(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        mean, width = features.mean(0), features.shape[1]
        rows = (features - mean) / max(len(features) - 1, 1) ** 0.5  # the covariance is rows.T @ rows
        variances = rows.square().sum(0)
        mean_off_diagonal = (rows.sum(1).square().sum() - variances.sum()) / max(width * (width - 1), 1)
        on_diagonal = self.options.shrink_diagonal * variances.mean().clamp_min(LEAST_VARIANCE)
        everywhere = self.options.shrink_off_diagonal * mean_off_diagonal
        identity = (on_diagonal - everywhere).clamp_min(1e-6 * on_diagonal)
        basis = torch.linalg.qr(torch.cat([rows, torch.ones_like(rows[:1])]).T).Q
        spread, ones = rows @ basis, basis.sum(0)
        values, vectors = torch.linalg.eigh(spread.T @ spread + everywhere * ones.outer(ones))
        gains = identity / (identity + values).clamp_min(1e-6 * identity) - 1
        return mean, ((variances + on_diagonal) / identity).sqrt(), (basis @ vectors).T, gains

    def forward(self, features: Tensor) -> Tensor:
        unit, distances = F.normalize(features, dim=1), []
        for mean, scales, directions, gains in zip(self.means, self.scales, self.directions, self.gains, strict=True):
            offsets = (unit - mean) * scales
            distances.append(offsets.square().sum(1) + (offsets @ directions.T).square() @ gains)
        return torch.where(self.present, -torch.stack(distances, 1), ABSENT)
