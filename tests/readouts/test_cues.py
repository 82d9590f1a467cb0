from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.features.examples import Examples
from vidcl.readouts.calibration import Calibration, Evidence
from vidcl.readouts.cues import Cues

BLOCKS = FeatureBlocks((32, 4), ((0.9, 0.1), (0.1, 0.9), (0, 1)))
NAMES = torch.eye(32)[:4]


def fitted(features, labels, names=None, groups=None):
    readout = Cues(Cues.Options(), head=None)
    groups = np.arange(len(labels)) if groups is None else groups
    readout.fit(Examples(features, labels, groups, 4, BLOCKS, names=names))
    return readout


def accuracy(readout, features, labels):
    return (readout(features).argmax(1) == labels).float().mean()


def in_places(places, each, seed):
    """The first block shows only the place of a clip, and the second shows its class, with noise."""
    torch.manual_seed(seed)
    labels = torch.arange(4).repeat_interleave(places * each)
    scenes = torch.randn(4 * places, 32).repeat_interleave(each, 0) + 0.1 * torch.randn(len(labels), 32)
    return torch.cat([F.normalize(scenes), torch.eye(4)[labels] + 0.3 * torch.randn(len(labels), 4)], 1), labels


def near_names(each, seed):
    torch.manual_seed(seed)
    labels = torch.arange(4).repeat_interleave(each)
    scenes = F.normalize(NAMES[labels] + 0.3 * torch.randn(len(labels), 32))
    return torch.cat([scenes, torch.zeros(len(labels), 4)], 1), labels


def test_a_cue_that_only_knows_the_place_is_ignored_even_where_the_groups_leak():
    assert accuracy(fitted(*in_places(2, 12, seed=0)), *in_places(50, 1, seed=1)) > 0.9


def test_names_give_classes_without_clips_and_help_with_one():
    (features, labels), fresh = near_names(1, 0), near_names(100, 1)
    assert accuracy(fitted(features[:0], labels[:0], NAMES), *fresh) > 0.9
    assert accuracy(fitted(features, labels, NAMES), *fresh) > accuracy(fitted(features, labels), *fresh) + 0.15
    features, labels = near_names(10, 2)
    mixed = fitted(features[labels < 2], labels[labels < 2], NAMES)
    assert (mixed(fresh[0]).argmax(1) == fresh[1]).view(4, -1).float().mean(1).min() > 0.6


@pytest.mark.parametrize("seed", range(5))
def test_misleading_names_do_no_harm(seed):
    data, (fresh, _) = near_names(6, seed), near_names(5, 9)
    assert torch.allclose(fitted(*data, NAMES.roll(1, 0))(fresh), fitted(*data)(fresh), atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_the_order_of_clips_and_classes_does_not_matter(seed):
    (features, labels), (fresh, _) = in_places(3, 3, seed), in_places(2, 1, 9)
    rows, classes = torch.randperm(len(labels)), torch.randperm(4)
    shuffled = fitted(features[rows], classes[labels[rows]], NAMES[classes.argsort()])
    assert torch.allclose(shuffled(fresh)[:, classes], fitted(features, labels, NAMES)(fresh), atol=1e-4)


def test_a_class_known_by_name_is_not_unknown_for_being_far_from_all_clips():
    calibration = Calibration(0.1, distance_slope=1, distance_offset=-2)
    far = Evidence(torch.eye(2), torch.tensor([5.0, 5.0]))
    assert calibration.energy(far).tolist() == [3, 3]
    assert replace(calibration, without_clips=[1]).energy(far).tolist() == pytest.approx([3, -1], abs=0.01)


def test_the_guess_from_names_does_not_depend_on_the_length_of_the_features():
    features, labels = near_names(10, seed=0)
    unit, longer = (fitted(length * features, labels, NAMES)(length * features) for length in (1, 10))
    assert torch.allclose(unit, longer, atol=1e-4)
