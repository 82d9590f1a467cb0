"""Holding out clips without putting clips of one source video on both sides."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from vidcl.data.manifest import Manifest
from vidcl.seeding import stream


def hold_out(labels: Sequence[Hashable], groups: Sequence[str], fraction: float, seed: int) -> np.ndarray:
    """A mask of about `fraction` of each class, in whole groups. Every class keeps a clip outside it."""
    members: defaultdict[str, Counter[Hashable]] = defaultdict(Counter)
    for label, group in zip(labels, groups, strict=True):
        members[group][label] += 1
    total, taken = Counter(labels), Counter[Hashable]()
    names, held = sorted(members), set()
    for position in stream(seed, "hold out").permutation(len(names)):
        counts = members[names[position]]
        wanted = any(not taken[c] or taken[c] + n / 2 <= fraction * total[c] for c, n in counts.items())
        if wanted and all(taken[c] + n < total[c] for c, n in counts.items()):
            held.add(names[position])
            taken.update(counts)
    return np.array([group in held for group in groups], bool)


def with_split(manifest: Manifest, test_fraction: float, seed: int) -> Manifest:
    """Draw a test split, in whole groups, for data that came without one."""
    if any(row.split not in ("", "train") for row in manifest.rows):
        return manifest
    held = hold_out([row.label for row in manifest.rows], [row.group for row in manifest.rows], test_fraction, seed)
    rows = [replace(row, split="test" if test else "train") for row, test in zip(manifest.rows, held, strict=True)]
    return replace(manifest, rows=rows, split_name=f"{test_fraction:.0%} test by group, seed {seed}")
