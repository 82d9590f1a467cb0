"""Links between signatures that lie close together, found without comparing every pair of a large set."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from vidcl.data.signatures import ZERO

ALL_PAIRS = 1024  # a larger set is searched in blocks of similar signatures
BLOCK, SAMPLE, CHUNK = 384, 32, 4096


@dataclass(frozen=True)
class Links:
    ends: np.ndarray  # [2, L] rows
    lengths: np.ndarray  # squared distances

    @classmethod
    def joined(cls, parts: Iterable["Links"]) -> "Links":
        every = [cls(np.zeros((2, 0), np.intp), np.zeros(0)), *parts]
        return cls(np.hstack([part.ends for part in every]), np.hstack([part.lengths for part in every]))

    def __getitem__(self, kept: np.ndarray) -> "Links":
        return Links(self.ends[:, kept], self.lengths[kept])


def components(count: int, ends: np.ndarray) -> np.ndarray:
    """A number for each of `count` things, which those that are linked share."""
    graph = coo_array((np.ones(ends.shape[1], bool), tuple(ends)), shape=(count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def points(codes: np.ndarray) -> np.ndarray:
    """Products of these small whole numbers add up exactly in float32, so every machine finds the same links."""
    return np.subtract(codes, ZERO, dtype=np.float32)


def link(codes: np.ndarray, rows: np.ndarray, longest: float, searches: int) -> Links:
    """Link the `rows` whose squared distance is at most `longest`. More `searches` miss fewer in a large set."""
    if len(rows) <= ALL_PAIRS:
        return _spanning_links(codes, rows, longest)
    blocks = (block for search in range(searches) for block in _blocks(codes, rows, search))
    return Links.joined(_spanning_links(codes, block, longest) for block in blocks)


def _spanning_links(codes: np.ndarray, rows: np.ndarray, longest: float) -> Links:
    """Only the shortest links that join the same rows, as one scene can have a million close pairs."""
    here = points(codes[rows])
    products = here @ here.T
    distances = products.diagonal()[:, None] + products.diagonal() - 2 * products
    close = np.divmod(np.flatnonzero(np.triu(distances <= longest, 1)), max(len(rows), 1))
    if len(close[0]) <= len(rows):
        return Links(rows[np.stack(close)], distances[close])
    # SciPy takes a length of 0 for no link, so each is lengthened by 1.
    ends = tuple(np.array(close, np.int32))  # before version 1.17.1, it takes no wider indices
    tree = minimum_spanning_tree(coo_array((distances[close] + 1, ends), shape=distances.shape)).tocoo()
    return Links(rows[np.stack(tree.coords)], tree.data - 1)


def _blocks(codes: np.ndarray, rows: np.ndarray, search: int) -> Iterator[np.ndarray]:
    """Halve the rows again and again, each time across a direction in which they vary widely."""
    if len(rows) <= BLOCK:
        yield rows
        return
    sample = points(codes[rows[search :: len(rows) // SAMPLE]])
    likeness = sample @ sample[search]
    nearer, farther = np.array_split(sample[np.argsort(-likeness, kind="stable")], 2)
    direction = np.rint(nearer.mean(0) - farther.mean(0))
    along = np.hstack([points(codes[rows[start : start + CHUNK]]) @ direction for start in range(0, len(rows), CHUNK)])
    for half in np.array_split(np.argsort(along, kind="stable"), 2):
        yield from _blocks(codes, rows[np.sort(half)], search)
