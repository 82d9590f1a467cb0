"""Turning a readout's scores into probabilities, and into a flag for classes never learnt."""

from dataclasses import dataclass

import torch

from vidcl.models.readouts import ABSENT

KNOWN_KEPT = 0.95  # the share of clips of learnt classes that the threshold lets pass


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    threshold: float | None = None  # the free energy above which a clip is unknown
    basis: str = "none"  # the data that both were fitted on

    def probabilities(self, scores: torch.Tensor) -> torch.Tensor:
        return (scores / self.temperature).softmax(1)

    def energy(self, scores: torch.Tensor) -> torch.Tensor:
        return -self.temperature * (scores / self.temperature).logsumexp(1)


def class_weights(labels: torch.Tensor) -> torch.Tensor:
    """A weight a clip, such that every class counts the same and the mean is 1."""
    weights = 1 / labels.bincount()[labels]
    return weights / weights.mean()


def fit_temperature(scores: torch.Tensor, labels: torch.Tensor) -> tuple[float, float]:
    """The temperature with the least class-balanced log loss, and that loss."""
    present, weights = scores > ABSENT / 2, class_weights(labels)
    spread = float(scores[present].std().nan_to_num().clamp_min(1e-6))
    # Platt's smoothing: n right answers of n support a confidence of (n + 1) / (n + 2), not of 1.
    doubt = 1 / (len(labels) + 2)
    losses = {}
    for temperature in (spread * torch.logspace(-2, 1, 61)).tolist():
        log_p = (scores / temperature).log_softmax(1)
        uniform = (log_p * present).sum(1) / present.sum(1)
        loss = -(1 - doubt) * log_p.gather(1, labels[:, None])[:, 0] - doubt * uniform
        losses[temperature] = float((loss * weights).mean())
    return min(losses.items(), key=lambda item: item[1])


def calibrate(scores: torch.Tensor, labels: torch.Tensor, basis: str) -> Calibration:
    if not len(labels) or scores.shape[1] < 2:
        return Calibration()
    scores, labels = scores.cpu(), labels.cpu()
    temperature, _ = fit_temperature(scores, labels)
    energies, order = Calibration(temperature).energy(scores).sort()
    passed = class_weights(labels)[order].cumsum(0) / len(labels)
    return Calibration(temperature, float(energies[min(int((passed < KNOWN_KEPT).sum()), len(labels) - 1)]), basis)
