"""Taking some rows of a set of examples."""

from dataclasses import replace

import torch

from vidcl.features.examples import Examples

_BY_ROW = ("features", "labels", "groups", "mirrored", "digests")


def subset(examples: Examples, mask: torch.Tensor) -> Examples:
    columns = {name: getattr(examples, name) for name in _BY_ROW}
    return replace(examples, **{name: column[mask.numpy()] for name, column in columns.items() if column is not None})
