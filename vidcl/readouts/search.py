"""The sample of clips on which a closed-form readout compares its settings. Its size does not grow with the model."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.features.examples import Examples
from vidcl.features.pieces import mean_and_variance
from vidcl.readouts.neighbours import block_scales
from vidcl.readouts.regression import LEAST_A_CLASS, SELECTION_CLIPS, selection_sample

MOST_CLASSES = SELECTION_CLIPS // LEAST_A_CLASS


@dataclass(frozen=True)
class Sample:
    features: Tensor
    labels: Tensor  # numbered as they first occur, so the sample does not depend on the order of the classes
    groups: np.ndarray
    blocks: FeatureBlocks

    @classmethod
    def of(cls, examples: Examples) -> "Sample":
        """Rows are in the order of their clips' content, so taking the first is a random choice that seldom changes."""
        labels = examples.labels
        classes, first, counts = np.unique(labels.numpy(), return_index=True, return_counts=True)
        rows = torch.arange(len(labels))
        if len(labels) > SELECTION_CLIPS and len(classes) > MOST_CLASSES:
            best_first = np.lexsort((first, -counts.clip(max=LEAST_A_CLASS)))
            rows = rows[torch.isin(labels, torch.from_numpy(classes[best_first[:MOST_CLASSES]]))]
        rows = rows[selection_sample(labels[rows])]
        _, first, label = np.unique(labels[rows].numpy(), return_index=True, return_inverse=True)
        renumbered = torch.from_numpy(first.argsort().argsort()[label])
        return cls(examples.features[rows], renumbered, examples.groups[rows.numpy()], examples.blocks)

    def products(self) -> Iterator[Tensor]:
        """For each of the blocks' weightings, the products of the clips with each other."""
        mean, variances = mean_and_variance(features := self.features.double())
        by_block = torch.stack([part @ part.T for part in (features - mean).split(self.blocks.widths, 1)])
        for weighting in self.blocks.weightings:
            yield torch.tensordot(block_scales(variances, self.blocks, weighting).square(), by_block, 1)


def searched(examples: Examples, name: str, options: Sequence[float], search: Callable[[Sample], Tensor]) -> Tensor:
    """What `search` finds among `options`. A large model remembers it until the sample changes."""
    sample = Sample.of(examples)
    if examples.workings is None:
        return search(sample)
    candidates = torch.tensor([*options, *np.ravel(examples.blocks.weightings)])
    inputs = sample.features, sample.labels, torch.from_numpy(sample.groups), candidates
    return examples.usable_workings().remembered(name, inputs, lambda: search(sample))
