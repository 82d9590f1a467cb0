"""Suggesting which clips of an unlabelled pool to label next."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from vidcl.api import intake
from vidcl.data.cells import inert
from vidcl.data.manifest import Row
from vidcl.engine.state import State
from vidcl.errors import InputError
from vidcl.files import write_text
from vidcl.progress import say, with_causes
from vidcl.readouts.asking import choose_clips


@dataclass(frozen=True)
class Suggestion:
    path: str
    label: str  # the model's best guess
    score: float  # its probability
    unknown: bool | None  # None for a model that has had no held-out data to set a threshold on
    cluster: int | None = None  # shared by unknown clips that look like one new class; 1 is the largest
    cluster_size: int | None = None  # its clips in the pool, suggested or not


@dataclass(frozen=True)
class Survey:
    """The suggestions, and what became of the pool's other files."""

    suggestions: list[Suggestion]
    considered: int
    learnt: int
    repeated: int
    skipped: dict[str, str]  # path -> why it could not be read


def suggest(state: State, pool: Sequence[Row], count: int) -> list[Suggestion]:
    found = survey(state, pool, count)
    if found.skipped:
        say(with_causes(f"{len(found.skipped)} clips could not be read:", found.skipped))
    return found.suggestions


def survey(state: State, pool: Sequence[Row], count: int) -> Survey:
    if count < 1:
        raise InputError("count must be at least 1.")
    if not state.classes:
        raise InputError("This model has not learnt any class yet. Teach it a clip or a name of each class first.")
    calibration, skipped = state.judgement.calibration, dict[str, str]()
    threshold = calibration.threshold(state.config.false_alarms)
    sifted = intake.sift(pool, state.ledger.names_by_digest())
    learnt = len(sifted.known) + len(sifted.relabelled)  # a row of the pool has no label, which differs from any
    rows, features = intake.encoded(state, sifted.fresh, skipped)
    if not rows:
        if skipped and not learnt:
            raise InputError(with_causes("No clip of the pool could be read.", skipped))
        return Survey([], 0, learnt, len(sifted.twice), skipped)
    evidence = state.evidence_of(features, with_distances=calibration.distance_slope > 0)
    unknown = calibration.energy(evidence) > (torch.inf if threshold is None else threshold)
    stored = state.memory.stored_features(state.embedder) if len(state.memory.digests) else None
    stored = features[:0] if stored is None else stored
    choice = choose_clips(features, evidence.scores, unknown, stored, state.network.tail.blocks, count)
    scores, guesses = calibration.probabilities(evidence.scores).max(1)
    suggestions = []
    for row in choice.rows:
        cluster = int(choice.clusters[row])
        suggestions.append(
            Suggestion(
                rows[row].name,
                label=state.classes[guesses[row]],
                score=float(scores[row]),
                unknown=None if threshold is None else bool(unknown[row]),
                cluster=cluster or None,
                cluster_size=int((choice.clusters == cluster).sum()) if cluster else None,
            )
        )
    return Survey(suggestions, len(rows), learnt, len(sifted.twice), skipped)


def check_new_form(path: Path) -> None:
    if path.suffix.lower() != ".csv":
        raise InputError(f"{path}: the name of the list must end in .csv.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels that you have typed. Choose another name, or delete it.")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: no such folder.")


def write_form(path: Path, suggestions: Sequence[Suggestion]) -> None:
    """A list for `learn`. Its labels are left empty, so that no guess is learnt unseen."""
    check_new_form(path)
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["path", "label", "guess"])
    for each in suggestions:
        strange = f"new class {each.cluster}" if each.cluster else "unknown"
        writer.writerow([Path(each.path).absolute(), "", strange if each.unknown else inert(each.label)])
    write_text(path, "\ufeff" + text.getvalue())  # without the mark, Excel misreads accents
