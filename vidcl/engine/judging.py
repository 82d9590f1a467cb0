"""Judging a model on what its memory holds: how well it knows each class, and what its scores mean."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import torch

from vidcl.features.examples import Examples
from vidcl.readouts import HeldOut
from vidcl.readouts.calibration import Calibration, Evidence, calibrate, calibrate_by_distance
from vidcl.readouts.neighbours import Neighbours

HELD_OUT = "the stored features of training clips, each scored by a fit that left its group out"
EXEMPLARS = "the memory's exemplars, which the network was trained on, so it is optimistic"
DISTANCES = "the distances between stored recordings, since too few can be held out"
MOST_CLIPS = 2000  # enough to place a threshold. Each is compared with every stored clip.


@dataclass(frozen=True)
class Judgement:
    calibration: Calibration = field(default_factory=Calibration)
    # For each class, the share recognised of the clips that `basis` names; None without any.
    recall: list[float | None] = field(default_factory=list)
    basis: str = "none"

    def record(self) -> dict[str, Any]:
        return {"calibration": asdict(self.calibration), "recall": {"classes": self.recall, "basis": self.basis}}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Judgement":
        return cls(Calibration(**record["calibration"]), record["recall"]["classes"], record["recall"]["basis"])


def _recall(held_out: HeldOut, examples: Examples) -> list[float | None]:
    labels = examples.labels[held_out.rows]
    right = labels[held_out.scores.argmax(1) == labels].bincount(minlength=examples.classes).tolist()
    totals = labels.bincount(minlength=examples.classes).tolist()
    return [hits / total if total else None for hits, total in zip(right, totals, strict=True)]


def _sample(count: int) -> slice:
    return slice(None, None, -(-count // MOST_CLIPS))


def judge_on_exemplars(held_out: HeldOut, examples: Examples) -> Judgement:
    """It sets no threshold: one that was set on clips that were trained on would call most new clips unknown."""
    fitted = calibrate(Evidence(held_out.scores, None), examples.labels[held_out.rows], EXEMPLARS)
    return Judgement(replace(fitted, thresholds={}), _recall(held_out, examples), EXEMPLARS)


def judge_on_groups(held_out: HeldOut, examples: Examples, neighbours: Neighbours, temperature: float) -> Judgement:
    """`temperature` is used when too few classes have a second recording to hold out."""
    # With under two held-out recordings a class, many are parts of one recording that went unrecognised, and flatter.
    recordings = np.stack([examples.groups, examples.labels.numpy()])[:, held_out.rows.numpy()]
    if np.unique(recordings, axis=1).shape[1] >= 2 * examples.classes:
        scores, rows = (part[_sample(len(held_out.rows))] for part in held_out)
        known = Evidence(scores, neighbours.across_groups(rows, examples.groups))
        return Judgement(calibrate(known, examples.labels[rows], HELD_OUT), _recall(held_out, examples), HELD_OUT)
    if len(np.unique(examples.groups)) < 2:
        return Judgement(Calibration(temperature))
    # The nearest other recording is now mostly of another class, so only what is stranger than that is flagged.
    rows = torch.arange(len(examples))[_sample(len(examples))]
    distances = neighbours.across_groups(rows, examples.groups)
    return Judgement(calibrate_by_distance(distances, examples.labels[rows], temperature, DISTANCES))
