"""Holding out clips without putting clips of one source video on both sides."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from vidcl.data.manifest import Row
from vidcl.seeding import stream


def hold_out(
    labels: Sequence[Hashable],
    groups: Sequence[str],
    fraction: float,
    seed: int,
    settled: Mapping[str, bool] | None = None,
) -> np.ndarray:
    """A mask of about `fraction` of each class, in whole groups. The draw leaves every class a clip outside it.

    `settled` says of some groups whether they are held out. They count towards the fraction, and are not drawn.
    """
    members: defaultdict[str, Counter[Hashable]] = defaultdict(Counter)
    for label, group in zip(labels, groups, strict=True):
        members[group][label] += 1
    settled = settled or {}
    held = {group for group, is_held in settled.items() if is_held}
    total = Counter(labels)
    taken = Counter(label for label, group in zip(labels, groups, strict=True) if group in held)
    names = sorted(members.keys() - settled.keys())
    for position in stream(seed, "hold out").permutation(len(names)):
        counts = members[names[position]]
        wanted = any(not taken[c] or taken[c] + n / 2 <= fraction * total[c] for c, n in counts.items())
        if wanted and all(taken[c] + n < total[c] for c, n in counts.items()):
            held.add(names[position])
            taken.update(counts)
    return np.array([group in held for group in groups], bool)


def hold_out_recordings(
    labels: Sequence[Hashable],
    groups: Sequence[str],
    fraction: float,
    seed: int,
    settled: Mapping[str, bool] | None = None,
) -> np.ndarray:
    """`hold_out` for groups of very unequal sizes: one that is most of a class is drawn only as a last resort."""
    settled, total = dict(settled or {}), Counter(labels)
    sizes = Counter(zip(groups, labels, strict=True))
    spared = {group: False for (group, label), size in sizes.items() if size > max(fraction, 0.5) * total[label]}
    held = hold_out(labels, groups, fraction, seed, spared | settled)
    if spared:  # with a fraction of 0, only a class that has nothing held out draws a group
        drawn = dict.fromkeys(compress(groups, held), True)
        held = hold_out(labels, groups, 0, seed, settled | drawn)
    return held


@dataclass(frozen=True)
class Draw:
    """How to draw a test split for data that came without one."""

    fraction: float = 0.2
    seed: int = 0

    @property
    def name(self) -> str:
        return f"{self.fraction:.0%} test by group, seed {self.seed}"

    def split(self, rows: Sequence[Row], stored: Mapping[str, str]) -> list[Row]:
        """Give each row its side. Those named in `stored` keep theirs, and the rest of their group joins them."""
        # A group that lies on both sides counts as train, where new clips add no leaking test clip.
        group_sides = {row.group: side for side in ("test", "train") for row in rows if stored.get(row.name) == side}
        sides = [stored.get(row.name) or group_sides.get(row.group) for row in rows]
        # For the draw, all that is settled on one side is a single group.
        groups = [side or f"new {row.group}" for row, side in zip(rows, sides, strict=True)]
        labels = [row.label for row in rows]
        held = hold_out_recordings(labels, groups, self.fraction, self.seed, {"train": False, "test": True})
        return [replace(row, split="test" if test else "train") for row, test in zip(rows, held, strict=True)]
