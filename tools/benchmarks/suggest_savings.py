"""How many suggested labels give the test accuracy of so many random ones: `suggest_savings.py FEATURES`.

Both start from the same one clip a class, which counts among the labels. Each round labels as many clips as there are
classes, and fits the model again.
"""

import numpy as np
import typer
from clip_features import (
    Draws,
    Features,
    Named,
    Sides,
    accuracy,
    few_of_each_class,
    flagged,
    interval,
    new_readout,
    take,
)

from vidcl.readouts.asking import choose_clips
from vidcl.seeding import stream


def suggested_curve(sides: Sides, labelled: np.ndarray, rounds: int) -> list[float]:
    """The accuracy at the start, and after each round."""
    train, readout, curve = sides.train, new_readout(), []
    for _ in range(rounds + 1):
        examples, rest = take(train, labelled), np.setdiff1d(np.arange(len(train)), labelled)
        held_out, pool = readout.fit(examples), train.features[rest]
        curve.append(accuracy(readout, sides.test))
        unknown = flagged(readout, held_out, examples, pool)
        choice = choose_clips(pool, readout(pool), unknown, examples.features, train.blocks, train.classes)
        labelled = np.concatenate([labelled, rest[choice.rows]])
    return curve


def random_accuracy(sides: Sides, order: np.ndarray, labels: int) -> float:
    readout = new_readout()
    readout.fit(take(sides.train, order[:labels]))
    return accuracy(readout, sides.test)


def main(features: Features, names: Named = True, draws: Draws = 20, rounds: int = 7) -> None:
    sides, suggested, random = Sides.load(features, names), [], []
    clips, classes = len(sides.train), sides.train.classes
    budgets = [clips // 8, clips // 4, clips // 2]
    for draw in range(draws):
        first = few_of_each_class(sides.train, 1, rng := stream("suggest", draw))
        order = np.concatenate([first, rng.permutation(np.setdiff1d(np.arange(clips), first))])
        suggested.append(suggested_curve(sides, first, rounds))
        random.append([random_accuracy(sides, order, labels) for labels in budgets])
    curves, counts = np.array(suggested).T, classes * np.arange(1, rounds + 2)
    for labels, accuracies in zip(counts, curves, strict=True):
        print(f"{labels} suggested labels: {interval(accuracies)}")
    for labels, accuracies in zip(budgets, np.array(random).T, strict=True):
        print(f"{labels} random labels: {interval(accuracies)}")
        if len(enough := np.flatnonzero(curves.mean(1) >= accuracies.mean())):
            needed, lead = counts[enough[0]], interval(curves[enough[0]] - accuracies, "+")
            print(f"  first reached with {needed} suggested ones, {needed / labels:.0%} as many; paired lead {lead}")


if __name__ == "__main__":
    typer.run(main)
