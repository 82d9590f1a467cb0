"""What an unlabelled pool adds to the test accuracy, paired by draw: `unlabelled_gain.py FEATURES`.

The labelled clips and the pool are both drawn from the training side. With `--control`, IM's weight is 0, which leaves
plain self-training.
"""

import numpy as np
import torch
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
    of_classes,
    take,
)

from vidcl.features.examples import Examples
from vidcl.readouts import unlabelled
from vidcl.seeding import stream

POOLS = ("even", "skewed", "two-level", "unknown", "lacking")


def class_shares(pool: str, classes: int) -> np.ndarray:
    """The share of its clips that each class gives to the pool, for the classes in a random order."""
    first_half = np.arange(classes) < classes / 2
    shares = {"skewed": np.geomspace(1, 0.1, classes), "two-level": np.where(first_half, 1, 0.1), "lacking": first_half}
    return shares.get(pool, np.ones(classes))


def draw_task(sides: Sides, pool: str, clips: int, draw: int) -> tuple[Examples, torch.Tensor, Examples]:
    """The labelled examples, the pool's features, and the test examples."""
    train, rng = sides.train, stream("unlabelled", draw)
    labelled, order = few_of_each_class(train, clips, rng), rng.permutation(train.classes)
    rest, rows = rng.permutation(np.setdiff1d(np.arange(len(train)), labelled)), []
    for label, share in zip(order, class_shares(pool, train.classes), strict=True):
        own = rest[train.labels.numpy()[rest] == label]
        rows += own[: round(share * len(own))].tolist()
    known = torch.from_numpy(np.sort(order[: train.classes // 2] if pool == "unknown" else order))
    return of_classes(take(train, labelled), known), train.features[sorted(rows)], of_classes(sides.test, known)


def measure(sides: Sides, task: tuple[Examples, torch.Tensor, Examples], with_pool: bool) -> dict[str, float]:
    """Figures in per cent. Those that the task cannot give are left out."""
    (examples, pool, test), readout = task, new_readout()
    held_out = unlabelled.fit_with_unlabelled(readout, examples, pool) if with_pool else readout.fit(examples)
    figures = {"accuracy": accuracy(readout, test)}
    if len(held_out.rows):
        right = held_out.scores.argmax(1) == examples.labels[held_out.rows]
        figures["held-out accuracy"] = 100 * float(right.double().mean())
        alarms = int(flagged(readout, held_out, examples, test.features).sum())
        figures["false alarms"] = 100 * alarms / len(test)
        if strangers := len(sides.test) - len(test):
            caught = int(flagged(readout, held_out, examples, sides.test.features).sum()) - alarms
            figures["unknown clips caught"] = 100 * caught / strangers
    return figures


def main(
    features: Features,
    names: Named = True,
    draws: Draws = 30,
    clips: int = 1,
    pools: str = ",".join(POOLS),
    control: bool = False,
) -> None:
    sides = Sides.load(features, names)
    if control:
        unlabelled.IM_WEIGHT = 0
    for pool in pools.split(","):
        tasks = [draw_task(sides, pool, clips, draw) for draw in range(draws)]
        used = sum(unlabelled.why_unused(examples, features) is None for examples, features, _ in tasks)
        print(f"{pool}: the pool was used in {used} of {draws} draws")
        pairs = [(measure(sides, task, with_pool=False), measure(sides, task, with_pool=True)) for task in tasks]
        for name in pairs[0][0]:
            before, after = np.array([[each[name] for each in pair] for pair in pairs if name in pair[0]]).T
            change = f"{interval(after - before, '+')} with it, {min(after - before):+.1f} at the least"
            print(f"  {name}: {before.mean():.1f} without the pool, {change}")


if __name__ == "__main__":
    typer.run(main)
