"""Judging a model on what its memory holds: how well it knows each class, and what its scores mean."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from statistics import fmean
from typing import Any

import numpy as np
import torch

from vidcl.features.examples import Examples
from vidcl.readouts import HeldOut
from vidcl.readouts.calibration import Calibration, Evidence, calibrate, calibrate_by_distance
from vidcl.readouts.neighbours import Neighbours

HELD_OUT = "the stored features of training clips, each scored by a fit that left its group out"
SAMPLED = "the stored features of a sample of training clips, each scored by a fit that left its group out"
EXEMPLARS = "the memory's exemplars, which the network was trained on, so it is optimistic"
DISTANCES = "the distances between stored recordings, since too few can be held out"
OFTEN = 0.2  # of a class's clips
MOST_CLIPS = 2000  # enough to place a threshold. Each is compared with every stored clip.


@dataclass(frozen=True)
class Judgement:
    calibration: Calibration = field(default_factory=Calibration)
    # For each class, the share recognised of the clips that `basis` names; None without any.
    recall: list[float | None] = field(default_factory=list)
    basis: str = "none"
    # These describe the latest update, and are not saved.
    confusions: list[tuple[int, int, float]] = field(default_factory=list)  # a class, what it is taken for, how often
    recordings: list[int] = field(default_factory=list)  # of each class

    def accuracy(self, classes: np.ndarray | None = None) -> float | None:
        """The mean recall in per cent, of all classes or of those in a mask. None if none of them could be judged."""
        chosen = [share for label, share in enumerate(self.recall) if classes is None or classes[label]]
        known = [share for share in chosen if share is not None]
        return 100 * fmean(known) if known else None

    def record(self) -> dict[str, Any]:
        return {"calibration": asdict(self.calibration), "recall": {"classes": self.recall, "basis": self.basis}}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Judgement":
        return cls(Calibration(**record["calibration"]), record["recall"]["classes"], record["recall"]["basis"])


def _is_sample(held_out: HeldOut, examples: Examples) -> bool:
    return examples.judged_clips is not None and 0 < len(held_out.rows) < len(examples)


def _recall(held_out: HeldOut, examples: Examples) -> list[float | None]:
    labels = examples.labels[held_out.rows]
    right = labels[held_out.scores.argmax(1) == labels].bincount(minlength=examples.classes).tolist()
    totals = labels.bincount(minlength=examples.classes).tolist()
    return [hits / total if total else None for hits, total in zip(right, totals, strict=True)]


def _confusions(held_out: HeldOut, examples: Examples) -> list[tuple[int, int, float]]:
    """The mistakes that are made often, the worst first."""
    labels, taken = examples.labels[held_out.rows].tolist(), held_out.scores.argmax(1).tolist()
    groups = examples.groups[held_out.rows.numpy()]
    wrong = [row for row in zip(labels, taken, groups.tolist(), strict=True) if row[0] != row[1]]
    totals, mistakes = Counter(labels), Counter(row[:2] for row in wrong)
    # A sample may have one recording of a class, and what happens to that says little about the class.
    cases = Counter(row[:2] for row in set(wrong)) if _is_sample(held_out, examples) else mistakes
    shares = [(*pair, count / totals[pair[0]]) for pair, count in mistakes.items() if cases[pair] > 1]
    return sorted((row for row in shares if row[2] >= OFTEN), key=lambda row: -row[2])


def _recordings(examples: Examples, rows: torch.Tensor | slice = slice(None)) -> np.ndarray:
    """How many each class has."""
    ids, group = np.unique(torch.from_numpy(examples.groups)[rows].numpy(), return_inverse=True)
    pairs = np.unique(examples.labels[rows].numpy() * len(ids) + group)
    return np.bincount(pairs // max(len(ids), 1), minlength=examples.classes)


def _sample(count: int) -> slice:
    return slice(None, None, -(-count // MOST_CLIPS))


def judge_on_exemplars(held_out: HeldOut, examples: Examples) -> Judgement:
    """It sets no threshold: one that was set on clips that were trained on would call most new clips unknown."""
    fitted = calibrate(Evidence(held_out.scores, None), examples.labels[held_out.rows], EXEMPLARS)
    return Judgement(
        replace(fitted, thresholds={}), _recall(held_out, examples), EXEMPLARS, _confusions(held_out, examples)
    )


def judge_on_groups(
    held_out: HeldOut, examples: Examples, neighbours: Neighbours | None, temperature: float
) -> Judgement:
    """`temperature` is used when too few classes have a second recording to hold out."""
    recordings = _recordings(examples)
    judgement, calibration = Judgement(recordings=recordings.tolist()), Calibration(temperature)
    if _is_sample(held_out, examples):
        basis, can_be_held_out = SAMPLED, recordings[recordings > 1]
    else:
        basis, can_be_held_out = HELD_OUT, _recordings(examples, held_out.rows)
    # With under two held-out recordings a class, many are parts of one recording that went unrecognised, and flatter.
    if neighbours and can_be_held_out.sum() >= 2 * np.count_nonzero(recordings):
        scores, rows = (part[_sample(len(held_out.rows))] for part in held_out)
        known = Evidence(scores, neighbours.across_groups(rows, examples.groups))
        calibration = calibrate(known, examples.labels[rows], basis)
        recall, confusions = _recall(held_out, examples), _confusions(held_out, examples)
        judgement = replace(judgement, recall=recall, basis=basis, confusions=confusions)
    elif neighbours and len(np.unique(examples.groups)) > 1:
        # The nearest other recording is now mostly of another class, so only what is stranger than that is flagged.
        rows = torch.arange(len(examples))[_sample(len(examples))]
        distances = neighbours.across_groups(rows, examples.groups)
        calibration = calibrate_by_distance(distances, examples.labels[rows], temperature, DISTANCES)
    return replace(judgement, calibration=replace(calibration, without_clips=np.flatnonzero(recordings == 0).tolist()))
