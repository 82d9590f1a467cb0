"""One update of a model from a user's labelled files."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from vidcl.api import intake
from vidcl.api.advice import advice
from vidcl.api.evaluation import Evaluation, score
from vidcl.data.manifest import Manifest
from vidcl.data.sources.naming import class_names
from vidcl.engine.learning import check_task, expected_steps, learn_task
from vidcl.engine.state import State
from vidcl.errors import InputError
from vidcl.progress import tracking, with_causes

TRAINING_FRAMES = 32  # training views and exemplars are drawn from so many frames of a clip


@dataclass
class Update:
    """What `learn` did. Accuracies are per cent, as a mean over classes."""

    clips: int = 0
    new_classes: list[str] = field(default_factory=list)
    extended_classes: list[str] = field(default_factory=list)
    repeated: int = 0
    skipped: dict[str, str] = field(default_factory=dict)  # name -> cause
    dropped: dict[str, int] = field(default_factory=dict)  # class -> clips that the model had no room for
    notes: dict[str, int] = field(default_factory=dict)
    old_before: float | None = None
    old_after: float | None = None
    new_accuracy: float | None = None
    basis: str = "none"  # the data behind those three
    advice: list[str] = field(default_factory=list)  # what the model has not learnt, and what data would help
    held_out: Evaluation | None = None  # on the val and test splits that came with the data


def updated(state: State, manifest: Manifest, names: Sequence[str]) -> tuple[State, Update]:
    """The state after learning the manifest's training clips, and the classes that `names` gives without clips.

    `state` itself stays as it is.
    """
    if names and not (state.readouts.chosen.uses_names and state.config.model.text):
        raise InputError("This model cannot learn a class from its name. A new model of the default recipe can.")
    if not all(name.strip() for name in names):
        raise InputError("The name of a class cannot be empty.")
    training = intake.of_splits(manifest.rows, "", "train")
    if manifest.rows and not any(row.found for row in training):
        raise InputError("None of the training clips was found.")
    sifted = intake.sift(training, state.ledger.names_by_digest())
    update, notes = Update(repeated=len(sifted.repeated)), manifest.notes.copy()
    update.skipped = {name: f"the same clip is labelled '{label}'" for name, label in sifted.contradicting.items()}
    frames = max(state.config.model.segments, TRAINING_FRAMES if state.memory.has_frames or state.method.terms else 1)
    with intake.decoded(state, sifted.fresh, frames) as decoded:
        update.skipped |= decoded.skipped
        if decoded.skipped and not (len(decoded.clips) or update.repeated):
            raise InputError(with_causes("No training clip could be read.", decoded.skipped))
        known = [*state.classes, *decoded.new_classes]
        decoded.new_classes += sorted(set(class_names(names, known, notes).values()) - set(known))
        update.notes = dict(+notes)
        if len(decoded.clips) or decoded.new_classes:
            state = _learn(state, decoded, update)
    if (held_out := intake.of_splits(manifest.rows, "val", "test")) and state.classes:
        scored = score(state, held_out)
        update.skipped |= scored.skipped
        if len(scored.labels):
            update.held_out = scored.evaluation(state)
        elif left_out := len(held_out) - len(scored.skipped):
            update.notes["val and test clips not evaluated, being learnt already or of other classes"] = left_out
    return state, update


def _learn(before: State, decoded: intake.Decoded, update: Update) -> State:
    state, clips, old = before.copy(), decoded.clips, len(before.classes)
    check_task(state, clips)
    steps = expected_steps(state, state.ledger.tasks_done, len(clips), len(state.memory.clips))
    with tracking("Training", steps, visible=steps > 0) as advance:
        learn_task(state, clips, decoded.new_classes, lambda training, clips: advance(1))
    update.clips, update.new_classes = len(clips), decoded.new_classes
    update.extended_classes = [state.classes[label] for label in np.unique(clips.labels) if label < old]
    given = np.bincount(np.concatenate([before.ledger.labels, clips.labels]), minlength=len(state.classes))
    dropped = given - state.ledger.class_clips()
    update.dropped = {name: count for name, count in zip(state.classes, dropped.tolist(), strict=True) if count}
    recall = state.judgement.recall
    update.old_before, update.old_after = _mean_recall(before.judgement.recall), _mean_recall(recall[:old])
    update.new_accuracy, update.basis = _mean_recall(recall[old:]), state.judgement.basis
    update.advice = advice(state.judgement, state.classes)
    return state


def _mean_recall(recall: Iterable[float | None]) -> float | None:
    known = [value for value in recall if value is not None]
    return 100 * fmean(known) if known else None
