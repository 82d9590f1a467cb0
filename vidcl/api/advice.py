"""Saying plainly when a model has not learnt, and what data would help."""

from collections.abc import Sequence
from statistics import fmean

from vidcl.engine.judging import Judgement

FEW_RECORDINGS = 3
NEAR_CHANCE = 0.25  # of the way from guessing to being always right
NAMED = 5  # classes or pairs in one sentence


def _listed(items: Sequence[str]) -> str:
    more = f", and {len(items) - NAMED} more" if len(items) > NAMED else ""
    return ", ".join(items[:NAMED]) + more


def advice(judgement: Judgement, classes: Sequence[str]) -> list[str]:
    sentences = []
    recall = [share for share in judgement.recall if share is not None]
    chance = 1 / len(classes)
    if recall and len(classes) > 1 and fmean(recall) < chance + NEAR_CHANCE * (1 - chance):
        sentences.append(
            f"This model has not learnt its classes: it recognises {fmean(recall):.0%} of held-out clips, and guessing "
            f"would give {chance:.0%}. Check the labels, cut each clip to one action, and add clips in which the "
            "subject is large and clearly seen."
        )
    elif judgement.confusions:
        pairs = [
            f"'{classes[true]}' for '{classes[taken]}' ({share:.0%})" for true, taken, share in judgement.confusions
        ]
        sentences.append(
            f"It often takes {_listed(pairs)}. Add clips of both classes of a pair, with the same people in the same "
            "places, or merge classes that do not differ."
        )
    counted = list(zip(classes, judgement.recordings, strict=False))
    if few := [f"'{name}' ({count})" for name, count in counted if 0 < count < FEW_RECORDINGS]:
        sentences.append(
            f"These classes have too few separate recordings: {_listed(few)}. The model may know them by their place "
            "or person. Add clips of other people, places or days."
        )
    if unseen := [f"'{name}'" for name, count in counted if count == 0]:
        sentences.append(
            f"These classes are known by name alone: {_listed(unseen)}. That works for well-known activities. "
            "Check it with `vidcl evaluate`, and add even one clip of each."
        )
    return sentences
