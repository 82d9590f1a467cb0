"""What `suggest` makes of the test side when a third of the classes is unlearnt: `suggest_clusters.py FEATURES`."""

from collections import defaultdict

import numpy as np
import torch
import typer
from clip_features import Draws, Features, Named, Sides, flagged, interval, new_readout, of_classes

from vidcl.readouts.asking import choose_clips
from vidcl.seeding import stream


def main(features: Features, names: Named = True, draws: Draws = 10, count: int = 20) -> None:
    sides, figures = Sides.load(features, names), defaultdict[str, list[float]](list)
    pool, labels, classes = sides.test.features, sides.test.labels.numpy(), sides.test.classes
    for draw in range(draws):
        new, known = np.split(stream("clusters", draw).permutation(classes), [classes // 3])
        examples, readout = of_classes(sides.train, torch.from_numpy(np.sort(known))), new_readout()
        unknown = flagged(readout, readout.fit(examples), examples, pool)
        rows, clusters = choose_clips(pool, readout(pool), unknown, examples.features, examples.blocks, count)
        members = [np.bincount(labels[clusters == cluster]) for cluster in range(1, clusters.max() + 1)]
        figures["Clusters"].append(len(members))
        figures[f"New classes, of {len(new)}, that lead a cluster"].append(len({m.argmax() for m in members} & {*new}))
        figures[f"New classes among the first {count} suggestions"].append(len({*labels[rows]} & {*new}))
        if members:
            purity = 100 * sum(map(max, members)) / sum(map(sum, members))
            figures["Per cent of clustered clips that are of their cluster's main class"].append(purity)
    for name, values in figures.items():
        print(f"{name}: {interval(values)}")


if __name__ == "__main__":
    typer.run(main)
