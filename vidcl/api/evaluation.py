"""A model's accuracy on labelled files, and the errors of its flag for unknown clips."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
import torch

from vidcl.api import intake
from vidcl.data.manifest import Row
from vidcl.engine.state import State
from vidcl.readouts.calibration import Evidence


@dataclass(frozen=True)
class Evaluation:
    """Accuracies and error rates are per cent."""

    clips: int
    accuracy: float
    mean_class_accuracy: float
    per_class: dict[str, float]
    seen_in_training: int  # clips left out, because the model has learnt from them
    other_classes: dict[str, int]  # clips of classes that the model lacks. They count only towards `unknown_missed`.
    skipped: dict[str, str]  # name -> cause
    notes: dict[str, int] = field(default_factory=dict)  # what reading the data ignored or merged, with counts
    false_alarms: float | None = None  # of `clips`, those flagged as unknown. None if the model flags nothing.
    unknown_clips: int = 0
    unknown_missed: float | None = None  # of those, the ones not flagged


@dataclass(frozen=True)
class Scored:
    known: Evidence
    labels: torch.Tensor
    unknown: Evidence
    seen_in_training: int
    other_classes: dict[str, int]
    skipped: dict[str, str]

    def evaluation(self, state: State, notes: Mapping[str, int] | None = None) -> Evaluation:
        right, labels = 100.0 * (self.known.scores.argmax(1) == self.labels).numpy(), self.labels.numpy()
        per_class = {state.classes[label]: float(right[labels == label].mean()) for label in np.unique(labels)}
        caught = _flagged(state, self.unknown)
        return Evaluation(
            clips=len(right),
            accuracy=float(right.mean()),
            mean_class_accuracy=fmean(per_class.values()),
            per_class=per_class,
            seen_in_training=self.seen_in_training,
            other_classes=self.other_classes,
            skipped=self.skipped,
            notes=dict(notes or {}),
            false_alarms=_flagged(state, self.known),
            unknown_clips=len(self.unknown.scores),
            unknown_missed=None if caught is None else 100 - caught,
        )


def _flagged(state: State, evidence: Evidence) -> float | None:
    calibration = state.judgement.calibration
    threshold = calibration.threshold(state.config.false_alarms)
    if threshold is None or not len(evidence.scores):
        return None
    return 100 * float((calibration.energy(evidence) > threshold).double().mean())


def score(state: State, rows: list[Row], calibrating: bool = False) -> Scored:
    """Score the rows that the model has not learnt from."""
    calibration = state.judgement.calibration
    others = dict(Counter(row.label for row in rows if row.label not in state.classes))
    if not (calibrating or calibration.thresholds):  # nothing could be said of them, so they are not decoded
        rows = [row for row in rows if row.label not in others]
    fresh = intake.unlearnt(rows, state.ledger.names_by_digest())
    with intake.decoded(state, fresh, state.config.model.segments) as decoded:
        scores, distances = state.evidence(decoded.clips, calibrating or calibration.distance_slope > 0)
    labels = torch.from_numpy(decoded.clips.labels)
    learnt = labels < len(state.classes)
    known, unknown = (Evidence(scores[m], None if distances is None else distances[m]) for m in (learnt, ~learnt))
    return Scored(known, labels[learnt], unknown, len(rows) - len(fresh), others, decoded.skipped)
