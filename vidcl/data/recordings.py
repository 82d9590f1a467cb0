"""Finding the clips that were cut from one recording, by their content (docs/groups.md)."""

import hashlib
import re

import numpy as np
from scipy.sparse import csr_array

from vidcl.data.neighbours import CHUNK, Links, components, link, points
from vidcl.data.signatures import UNIT, signatures

__all__ = ["find_recordings", "is_stated", "lone_groups", "signatures"]

# Squared distances between signatures. Unrelated videos are 1.2 to 2 times UNIT**2 apart.
LIKELY = 0.76 * UNIT**2  # close enough for two clips of one class
CERTAIN = 0.35 * UNIT**2  # close enough for any two clips
LOOSE = 1.0 * UNIT**2  # clips that are this far apart on average are a chain of look-alikes
TIGHTENING = 0.9  # faulty groups lose their longest links, in steps of this factor

WHOLE_CLASS = 0.9  # a group with more of a class than this leaves too little to hold out
LARGEST_PART = 0.25  # the share of a class that the parts of a divided group may have


def is_stated(group_name: str) -> bool:
    """Whether the user named this group. A file without one is grouped under a hash of its content."""
    return not re.fullmatch(r"[0-9a-f]{16}", group_name)


def lone_groups(labels: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """A mask of the clips whose group is exactly their class, which says nothing about recordings."""
    label, group = _numbered(labels), _numbered(groups)
    in_both = _company(label * len(group) + group)
    return (in_both == _company(label)) & (in_both == _company(group))


def find_recordings(
    signatures: np.ndarray, labels: np.ndarray, groups: np.ndarray, stated: np.ndarray, *, divide: bool = True
) -> np.ndarray:
    """The int64 `groups`, with those that show one recording joined under their least id.

    The result depends neither on the order of the rows nor on how the classes are numbered.

    Args:
        signatures: uint8 [N, K]. A row of zeros matches nothing.
        labels: each clip's class.
        groups: each clip's group so far. One that is exactly a class is replaced by the recordings found in it.
        stated: the clips whose group the user gave. Such a group is never joined to another.
        divide: cut a class that is all one recording where its clips differ most, so that part can be held out.
    """
    labels, groups, signed = _numbered(labels), groups.astype(np.int64), signatures.any(1)
    regrouped = (stated | divide) & signed & lone_groups(labels, groups) & (_company(labels) > 1)
    groups[regrouped] = [_own_id(signatures[row], groups[row]) for row in np.flatnonzero(regrouped)]
    rows = np.flatnonzero(signed & (~stated | regrouped))
    if len(rows) < 2:
        return groups
    links = _without_chains(_close_clips(signatures, labels, groups, rows), signatures)
    ids, member = np.unique(groups, return_inverse=True)
    links = _with_large_groups_divided(links, labels, member, WHOLE_CLASS if divide else 1)
    recording = components(len(ids), member[links.ends])
    least = np.unique(recording, return_index=True)[1]
    return ids[least[recording[member]]]


def _numbered(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _company(values: np.ndarray) -> np.ndarray:
    """For each row, how many rows have its value."""
    _, number, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[number]


def _own_id(signature: np.ndarray, group: np.int64) -> int:
    digest = hashlib.sha256(b"%d" % group + signature.tobytes()).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def _close_clips(codes: np.ndarray, labels: np.ndarray, groups: np.ndarray, rows: np.ndarray) -> Links:
    # The search takes its samples by position, so the rows get an order that their content alone decides.
    content = np.ascontiguousarray(codes[rows]).view(f"S{codes.shape[1]}")[:, 0]
    rows = rows[np.lexsort((groups[rows], content))]
    by_class = rows[np.argsort(labels[rows], kind="stable")]
    classes = np.split(by_class, np.flatnonzero(np.diff(labels[by_class])) + 1)
    within = [link(codes, members, LIKELY, searches=4) for members in classes]
    return Links.joined([*within, link(codes, rows, CERTAIN, searches=1)])


def _without_chains(links: Links, codes: np.ndarray) -> Links:
    """In a large class, A resembles B and B resembles C until many recordings hang together."""
    limit = LIKELY
    suspects = np.ones(len(codes), bool)
    while limit > CERTAIN and suspects.any():
        scenes = components(len(codes), links.ends)
        rows = np.flatnonzero(suspects & (_company(scenes) > 2))
        suspects[:] = False
        suspects[rows] = _spread(codes, rows, _numbered(scenes[rows])) > LOOSE
        limit *= TIGHTENING
        links = links[~suspects[links.ends[0]] | (links.lengths <= limit)]
    return links


def _spread(codes: np.ndarray, rows: np.ndarray, scenes: np.ndarray) -> np.ndarray:
    """For each of `rows`, the mean squared distance between two clips of its scene."""
    sizes = np.bincount(scenes)
    sums, squares = np.zeros((len(sizes), codes.shape[1])), np.zeros(len(sizes))
    for start in range(0, len(rows), CHUNK):
        here = points(codes[rows[start : start + CHUNK]])
        present, scene = np.unique(scenes[start : start + CHUNK], return_inverse=True)
        membership = csr_array((np.ones(len(here), np.float32), (scene, np.arange(len(here)))))
        sums[present] += membership @ here
        squares[present] += np.bincount(scene, np.einsum("ij,ij->i", here, here))
    return (2 * (squares - np.einsum("ij,ij->i", sums, sums) / sizes) / (sizes - 1))[scenes]


def _with_large_groups_divided(links: Links, labels: np.ndarray, member: np.ndarray, most: float) -> Links:
    """Cut the groups that hold more than `most` of a class, and the large ones that several classes share.

    A scene that several classes share does not give the label away. It is a place rather than a recording,
    and holding all of it out would test on a kind of view that was never trained on.
    """
    class_size, limit = np.bincount(labels)[labels], LIKELY
    collapsed = np.zeros(len(labels), bool)
    while limit >= 1:
        recording = components(len(member), member[links.ends])[member]
        classmates = _company(recording * len(labels) + labels)
        shared = classmates < np.bincount(recording)[recording]
        # Once the links to other classes are gone, what is left may be a whole class.
        collapsed |= ~shared & (classmates > most * class_size)
        large = (shared | collapsed) & (classmates > np.maximum(LARGEST_PART * class_size, 1))
        suspects = np.isin(recording[links.ends[0]], recording[large])
        if not suspects.any():
            break
        while limit >= max(links.lengths[suspects].max(), 1):
            limit *= TIGHTENING
        links = links[~suspects | (links.lengths <= limit)]
    return links
