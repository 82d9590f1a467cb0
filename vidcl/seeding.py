"""Random streams named by where they are used, so that a resumed run draws what an unbroken one would."""

import zlib

import numpy as np

Key = int | str


def stream(*keys: Key) -> np.random.Generator:
    numbers = [zlib.crc32(key.encode(errors="replace")) if isinstance(key, str) else key for key in keys]
    # NumPy ignores trailing zeros in a seed; the length keeps (1,) and (1, 0) apart.
    return np.random.default_rng([len(numbers), *numbers])


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**63))
