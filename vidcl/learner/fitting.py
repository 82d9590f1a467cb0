"""Fitting the readouts at the end of a task, and judging them on what the learner still holds."""

from dataclasses import dataclass, field, replace

import torch
import torch.nn.functional as F
from torch import nn

from vidcl.config import Config
from vidcl.data.clips import Clips
from vidcl.memory.bank import FeatureBank
from vidcl.models.calibration import Calibration, calibrate
from vidcl.models.embedding import Embedder
from vidcl.models.readouts import LinearReadout, NearestMean, class_sums
from vidcl.models.ridge import fit_ridge

HELD_OUT = "the stored features of training clips, each scored by a fit that left its group out"
EXEMPLARS = "the memory's exemplars, which the network was trained on, so it is optimistic"


@dataclass
class Fit:
    readouts: dict[str, nn.Module] = field(default_factory=dict)
    calibration: Calibration = field(default_factory=Calibration)
    # For each class, the share recognised of the clips that `basis` names; None without any.
    recall: list[float | None] = field(default_factory=list)
    basis: str = "none"


def _judged(readouts: dict[str, nn.Module], scores: torch.Tensor, labels: torch.Tensor, basis: str) -> Fit:
    right = (scores.argmax(1).cpu() == labels).float()
    recall = [float(right[labels == c].mean()) if (labels == c).any() else None for c in range(scores.shape[1])]
    return Fit(readouts, calibrate(scores, labels, basis), recall, basis)


def fit_to_bank(bank: FeatureBank, embedder: Embedder, classes: int) -> Fit:
    blocks = embedder.network.trunk.blocks
    ridge, scores, labels = fit_ridge(bank.features, bank.labels, bank.groups.numpy(), classes, blocks)
    return _judged({"ridge": ridge.to(embedder.loader.device)}, scores, labels, HELD_OUT)


@torch.no_grad()
def fit_to_exemplars(exemplars: Clips, embedder: Embedder, classes: int, config: Config) -> Fit:
    features, labels = embedder.features(exemplars), torch.from_numpy(exemplars.labels)
    unit = F.normalize(features, dim=1)
    if config.mirror_means:
        unit += F.normalize(embedder.features(exemplars, mirror=True), dim=1)
    sums = class_sums(unit, labels, classes)
    readouts: dict[str, nn.Module] = {"nme": NearestMean(F.normalize(sums, dim=1)).to(features.device)}
    if config.readout == "ridge":
        readouts |= fit_to_bank(FeatureBank.of(exemplars, features), embedder, classes).readouts
    scores = readouts.get(config.readout, LinearReadout(embedder.network.head, classes))(features).cpu()
    if config.readout == "nme":  # an exemplar must not count towards the mean that it is compared with
        others = F.cosine_similarity(features.cpu(), sums[labels] - unit.cpu())
        own = (torch.arange(len(labels)), labels)
        scores[own] = torch.where(labels.bincount()[labels] > 1, others, scores[own])
    fit = _judged(readouts, scores, labels, EXEMPLARS)
    # A threshold set on clips that were trained on would call most new clips unknown.
    return replace(fit, calibration=replace(fit.calibration, threshold=None))
