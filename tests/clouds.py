"""Features that lie in a cloud for each class, for tests that need no clips."""

import numpy as np
import torch

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.features.examples import Examples
from vidcl.readouts import Cues, Ridge

WIDTH = 96
BLOCKS = FeatureBlocks((WIDTH,))
CENTRES = 4 * torch.eye(WIDTH)


def cloud(counts, seed, noise=0.5):
    """Features and labels, with so many clips of each class."""
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    scatter = torch.randn(len(labels), WIDTH, generator=torch.Generator().manual_seed(seed))
    return CENTRES[labels] + noise * scatter, labels


def examples_of(features, labels, groups=None, classes=None):
    groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
    return Examples(features, labels, groups, classes or int(labels.max()) + 1, BLOCKS)


def ridge():
    return Ridge(Ridge.Options(), head=None)


def cues():
    return Cues(Cues.Options(), head=None)


def accuracy(readout, features, labels):
    return 100 * float((readout(features).argmax(1) == labels).float().mean())
