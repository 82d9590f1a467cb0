"""A model's accuracy on labelled files, and the errors of its flag for unknown clips."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np
import torch

from vidcl.api import intake
from vidcl.data.manifest import Row
from vidcl.data.origins import Origin
from vidcl.engine.state import State
from vidcl.readouts.calibration import Evidence


@dataclass(frozen=True)
class Mistake:
    name: str
    path: str | None  # None for a clip that was given in memory
    start: float | None  # seconds, for a segment
    end: float | None
    label: str
    predicted: str
    score: float  # the probability of `predicted`


@dataclass(frozen=True)
class Confusion:
    label: str
    predicted: str
    clips: int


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
    mistakes: list[Mistake] = field(default_factory=list)  # the surest first
    confusions: list[Confusion] = field(default_factory=list)  # the commonest first


@dataclass(frozen=True)
class Scored:
    known: Evidence
    labels: torch.Tensor
    rows: list[Row]  # of the known clips
    unknown: Evidence
    seen_in_training: int
    other_classes: dict[str, int]
    skipped: dict[str, str]

    def evaluation(self, state: State, notes: Mapping[str, int] | None = None) -> Evaluation:
        right, labels = 100.0 * (self.known.scores.argmax(1) == self.labels).numpy(), self.labels.numpy()
        per_class = {state.classes[label]: float(right[labels == label].mean()) for label in np.unique(labels)}
        caught = _flagged(state, self.unknown)
        mistakes = self._mistakes(state)
        pairs = Counter((mistake.label, mistake.predicted) for mistake in mistakes)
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
            mistakes=mistakes,
            confusions=[Confusion(*pair, clips) for pair, clips in pairs.most_common()],
        )

    def _mistakes(self, state: State) -> list[Mistake]:
        scores, taken = state.judgement.calibration.probabilities(self.known.scores).max(1)
        mistakes = []
        for number in torch.where(taken != self.labels)[0].tolist():
            row, origin = self.rows[number], Origin.of(self.rows[number])
            where = row.name, origin.path or None, origin.start, origin.end
            mistakes.append(Mistake(*where, row.label, state.classes[taken[number]], float(scores[number])))
        return sorted(mistakes, key=lambda mistake: -mistake.score)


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
    learnt, skipped = state.ledger.names_by_digest(), intake.Skipped()
    fresh = [row for row in intake.identified(rows) if row.digest not in learnt]
    read, features = intake.encoded(state, fresh, skipped)
    scores, distances = state.evidence_of(features, calibrating or calibration.distance_slope > 0)
    number = {name: label for label, name in enumerate(state.classes)}
    labels = torch.tensor([number.get(row.label, -1) for row in read], dtype=torch.int64)
    is_known = labels >= 0
    known, unknown = (Evidence(scores[m], None if distances is None else distances[m]) for m in (is_known, ~is_known))
    known_rows = [row for row in read if row.label in number]
    return Scored(known, labels[is_known], known_rows, unknown, len(rows) - len(fresh), others, skipped)
