"""Swap some training labels at random, and count those that `audit` ranks first: `audit_recall.py FEATURES`."""

from dataclasses import replace

import numpy as np
import torch
import typer
from clip_features import Draws, Features, Named, Sides, interval, new_readout

from vidcl.readouts.doubts import doubt_labels
from vidcl.seeding import stream


def main(features: Features, names: Named = True, draws: Draws = 20, swapped: float = 0.05, first: float = 0.1) -> None:
    examples, found, mended = Sides.load(features, names).train, [], []
    for draw in range(draws):
        rng, labels = stream("audit", draw), examples.labels.clone()
        wrong = rng.permutation(len(labels))[: round(swapped * len(labels))]
        labels[wrong] = (
            labels[wrong] + torch.from_numpy(rng.integers(1, examples.classes, len(wrong)))
        ) % examples.classes
        doubts = doubt_labels(new_readout(), replace(examples, labels=labels))
        found.append(100 * np.isin(wrong, doubts.order[: int(first * len(labels))]).mean())
        mended.append(100 * float((doubts.suggested == examples.labels)[wrong].double().mean()))
    print(f"Swapped labels among the first {first:.0%}: {interval(found)}%, and {min(found):.1f}% in the worst draw")
    print(f"Swapped labels for which the true class is suggested: {interval(mended)}%")
    clean = doubt_labels(new_readout(), examples)
    doubted, copies = (clean.suggested != examples.labels).sum(), (clean.copy >= 0).sum()
    print(f"With no label swapped, {doubted} of {len(examples)} clips are doubted, and {copies} have a near copy")


if __name__ == "__main__":
    typer.run(main)
