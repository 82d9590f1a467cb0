"""Hide the groups of a store, find them again by content, and compare: `found_recordings.py STORE [SPLIT]`."""

import sys
from pathlib import Path

import numpy as np

from vidcl.data.recordings import find_recordings, signatures
from vidcl.data.splitting import hold_out_recordings
from vidcl.data.store import Store

DRAWS = 20


def pairs_within(values: np.ndarray) -> np.ndarray:
    return (values[:, None] == values) & ~np.eye(len(values), dtype=bool)


def leaking_share(labels: np.ndarray, groups: np.ndarray, siblings: np.ndarray) -> float:
    """The share of drawn test clips that have a sibling among the training clips."""
    draws = (hold_out_recordings(labels.tolist(), list(map(str, groups)), 0.2, seed) for seed in range(DRAWS))
    return float(np.mean([siblings[held][:, ~held].any(1).mean() for held in draws]))


def main(folder: str, split: str = "train") -> None:
    clips = Store(Path(folder)).split(split)
    files = np.arange(len(clips))
    found = find_recordings(signatures(clips), clips.labels, files, stated=np.zeros(len(clips), bool))
    joined, siblings = pairs_within(found), pairs_within(np.array(clips.groups))
    right = (joined & siblings).sum()
    print(f"{len(clips)} clips, {len(set(clips.groups))} stored groups, {len(set(found))} found")
    print(f"Pair precision {right / joined.sum():.1%}, recall {right / siblings.sum():.1%}")
    siblings &= pairs_within(clips.labels)
    by_file, by_content = (leaking_share(clips.labels, groups, siblings) for groups in (files, found))
    print(f"Test clips with a sibling in train: {by_file:.1%} drawn by file, {by_content:.1%} by content")


if __name__ == "__main__":
    main(*sys.argv[1:])
