"""Turning a readout's scores into probabilities, and into a flag for clips that are like nothing learnt.

A clip's energy is the higher of two kinds of evidence, brought to one scale: the free energy of its scores, and its
distance to the nearest stored clip. A readout can be sure of a blank picture, and the distance then overrules it.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import torch

from vidcl.errors import InputError
from vidcl.models.head import ABSENT
from vidcl.readouts.base import class_weights

RATE_STEPS = 200  # a threshold is kept for each false-alarm rate that is a multiple of 1 / RATE_STEPS, up to a half
# How far the distance may be favoured over the scores, in standard deviations. The first is the usual value.
LEANINGS = (0.0, 0.5, -0.5, 1.0, -1.0)
LEAST_UNKNOWN = 10  # with fewer clips of unlearnt classes, choosing among those would follow noise
NEGLIGIBLE = -60.0  # as a logit beside one of 0. Far below it, `exp` is slow.


class Evidence(NamedTuple):
    scores: torch.Tensor
    distances: torch.Tensor | None  # None for a model that stores no clips


def rate_key(false_alarms: float) -> str:
    return f"{int(false_alarms * RATE_STEPS + 1e-9) / RATE_STEPS:g}"


@dataclass(frozen=True)
class Calibration:
    temperature: float = 1.0
    # By false-alarm rate, the energy above which a clip is unknown. Empty when there was no data to set them on.
    thresholds: dict[str, float] = field(default_factory=dict)
    basis: str = "none"  # the data that it was fitted on
    uses_scores: bool = True
    # A distance counts as the energy offset + slope * distance. With a slope of 0 it does not count.
    distance_slope: float = 0.0
    distance_offset: float = 0.0
    # The classes that are known by name alone. No stored clip is near theirs, so the distance says nothing of them.
    without_clips: list[int] = field(default_factory=list)

    def probabilities(self, scores: torch.Tensor) -> torch.Tensor:
        return (scores / self.temperature).softmax(1)

    def energy(self, evidence: Evidence) -> torch.Tensor:
        free_energy = -self.temperature * (evidence.scores / self.temperature).logsumexp(1)
        if evidence.distances is None or not self.distance_slope:
            return free_energy
        by_distance = self.distance_offset + self.distance_slope * evidence.distances
        if self.without_clips:
            by_name = (evidence.scores.argmax(1)[:, None] == torch.tensor(self.without_clips)).any(1)
            by_distance = torch.where(by_name, self.distance_offset, by_distance)
        return torch.maximum(free_energy, by_distance) if self.uses_scores else by_distance

    def threshold(self, false_alarms: float) -> float | None:
        """The energy that this share of clips of learnt classes exceeds. None if the model cannot tell."""
        if self.thresholds and rate_key(false_alarms) not in self.thresholds:
            raise InputError(
                f"This model has a threshold only for a false-alarm rate of {', '.join(self.thresholds)}. "
                "It gets the others with its next update, or from `vidcl calibrate`."
            )
        return self.thresholds.get(rate_key(false_alarms))


def least_log_loss(
    scores: torch.Tensor, labels: torch.Tensor, temperatures: Sequence[float], doubt: float
) -> tuple[float, float]:
    """Of `temperatures`, which are sorted, the one with the least class-balanced log loss, and that loss.

    `doubt` is the share of each label that is spread over all classes.
    """
    present, weights = scores > ABSENT / 2, class_weights(labels)
    scores = scores - scores.amax(1, keepdim=True)
    usual = (scores * present).sum(1) / present.sum(1)
    expected = (1 - doubt) * scores.gather(1, labels[:, None])[:, 0] + doubt * usual

    @cache
    def loss(place: int) -> float:
        logits = (scores / temperatures[place]).clamp_(min=NEGLIGIBLE)
        return float(((logits.exp_().sum(1).log() - expected / temperatures[place]) * weights).mean())

    # The loss is convex in the inverse of the temperature, so it falls and then rises.
    best = bisect_left(range(len(temperatures) - 1), True, key=lambda place: loss(place + 1) >= loss(place))
    return temperatures[best], loss(best)


def fit_temperature(scores: torch.Tensor, labels: torch.Tensor) -> tuple[float, float]:
    """The temperature with the least class-balanced log loss, and that loss."""
    spread = float(scores[scores > ABSENT / 2].std().nan_to_num().clamp_min(1e-6))
    # Platt's smoothing: n right answers of n support a confidence of (n + 1) / (n + 2), not of 1.
    return least_log_loss(scores, labels, (spread * torch.logspace(-2, 1, 61)).tolist(), 1 / (len(labels) + 2))


def calibrate(known: Evidence, labels: torch.Tensor, basis: str, unknown: Evidence | None = None) -> Calibration:
    """Fit to held-out clips of learnt classes. Clips of unlearnt classes decide how much the distance counts."""
    if known.scores.shape[1] < 2:  # the score of a lone class says nothing
        return Calibration() if known.distances is None else calibrate_by_distance(known.distances, labels, 1.0, basis)
    calibration = Calibration(fit_temperature(known.scores, labels)[0], basis=basis)
    if known.distances is not None:
        calibration = _with_distance(calibration, known, unknown)
    return replace(calibration, thresholds=_thresholds(calibration.energy(known), labels))


def calibrate_by_distance(distances: torch.Tensor, labels: torch.Tensor, temperature: float, basis: str) -> Calibration:
    """For a model without held-out scores."""
    return Calibration(temperature, _thresholds(distances, labels), basis, uses_scores=False, distance_slope=1.0)


def _with_distance(calibration: Calibration, known: Evidence, unknown: Evidence | None) -> Calibration:
    """Scale the distance so that, on known clips, it has the median and the spread of the free energy."""
    assert known.distances is not None
    energies = calibration.energy(known)
    spread = energies.std(correction=0).clamp_min(1e-6)
    slope = spread / known.distances.std(correction=0).clamp_min(1e-6)
    offsets = [energies.median() - slope * known.distances.median() + leaning * spread for leaning in LEANINGS]
    options = [replace(calibration, distance_slope=float(slope), distance_offset=float(offset)) for offset in offsets]
    if unknown is None or len(unknown.scores) < LEAST_UNKNOWN:
        return options[0]
    # The most pairs in which the unknown clip has the higher energy, which is the largest area under the ROC curve.
    return max(options, key=lambda c: int(torch.searchsorted(c.energy(known).sort().values, c.energy(unknown)).sum()))


def _thresholds(energies: torch.Tensor, labels: torch.Tensor) -> dict[str, float]:
    """A new clip is as likely to take any of n + 1 places among n held-out ones, so few clips set a higher bar."""
    energies, order = energies.sort()
    passed = class_weights(labels)[order].double().cumsum(0) / (len(labels) + 1)
    rates = torch.arange(RATE_STEPS // 2 + 1, dtype=torch.float64) / RATE_STEPS
    places = torch.searchsorted(passed, 1 - rates - 1e-6).clamp_max(len(labels) - 1)
    return dict(zip(map(rate_key, rates.tolist()), energies[places].tolist(), strict=True))
