"""Each baseline against its definition, written out with dense matrices."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import learn, start
from tiny_transformers import publish

from vidcl.encoders.encoder import FeatureBlocks
from vidcl.engine.saving import read_state, write_state
from vidcl.features.examples import Examples
from vidcl.readouts import READOUTS
from vidcl.readouts.baselines.ranpac import PENALTIES

WIDTH = 12


def draw(counts, seed=0):
    generator = torch.Generator().manual_seed(seed)
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), WIDTH, generator=generator) * torch.linspace(0.3, 2, WIDTH)
    return noise + 3 * F.one_hot(labels, WIDTH) + torch.rand(len(labels), 1, generator=generator), labels


def fitted(name, features, labels, classes=3, **options):
    readout = READOUTS[name](READOUTS[name].Options(**options), None)
    return readout, readout.fit(Examples(features, labels, np.arange(len(labels)), classes, FeatureBlocks((WIDTH,))))


QUERIES = draw([3, 3, 3], seed=1)[0]


def test_prototypes_are_means_of_raw_features():
    features, labels = draw([4, 9, 30])
    means = torch.stack([features[labels == label].mean(0) for label in range(3)])
    expected = F.cosine_similarity(QUERIES[:, None], means, dim=2)
    assert torch.allclose(fitted("prototypes", features, labels)[0](QUERIES), expected, atol=1e-6)


@pytest.mark.parametrize(("diagonal", "off_diagonal"), [(1, 0), (10, 10), (0.5, 0.2)])
def test_fecam_is_the_mahalanobis_distance_by_shrunk_correlations(diagonal, off_diagonal):
    features, labels = draw([4, 9, 30])  # fewer clips than columns, and more
    expected, eye = [], torch.eye(WIDTH).double()
    for own in (F.normalize(features[labels == label]).double() for label in range(3)):
        covariance = own.T.cov()
        shrunk = covariance + diagonal * covariance.diag().mean() * eye
        shrunk += off_diagonal * covariance[eye == 0].mean() * (1 - eye)
        correlation, offsets = shrunk / shrunk.diag().outer(shrunk.diag()).sqrt(), F.normalize(QUERIES) - own.mean(0)
        expected.append(-(offsets @ correlation.inverse() * offsets).sum(1))
    readout, _ = fitted("fecam", features, labels, shrink_diagonal=diagonal, shrink_off_diagonal=off_diagonal)
    assert torch.allclose(readout(QUERIES), torch.stack(expected, 1).float(), rtol=1e-4)


@pytest.mark.parametrize("width", [20, 200])
def test_ranpac_is_ridge_regression_with_the_penalty_that_holds_out_best(width):
    features, labels = draw([10, 15, 30])
    readout, held_out = fitted("ranpac", features, labels, width=width)
    hidden, targets = (features @ readout.projection).relu().double(), F.one_hot(labels).double()
    held = torch.isin(torch.arange(len(labels)), held_out.rows)

    def solve(rows, penalty):
        return torch.linalg.solve(
            hidden[rows].T @ hidden[rows] + penalty * torch.eye(width), hidden[rows].T @ targets[rows]
        )

    penalty = min(PENALTIES, key=lambda penalty: F.mse_loss(hidden[held] @ solve(~held, penalty), targets[held]))
    expected = (QUERIES @ readout.projection).relu().double() @ solve(slice(None), penalty)
    assert torch.allclose(readout(QUERIES), expected.float(), atol=1e-4)
    assert torch.allclose(held_out.scores, (hidden[held] @ solve(~held, penalty)).float(), atol=1e-4)


@pytest.mark.parametrize("name", ["prototypes", "fecam", "ranpac"])
@pytest.mark.parametrize("copies", [1, 6])
def test_single_or_repeated_clips_are_learnt_and_a_class_without_any_never_wins(name, copies):
    features, labels = (part.repeat_interleave(copies, 0) for part in draw([1, 1, 1]))
    readout, _ = fitted(name, features, labels, classes=4)
    assert readout(features).argmax(1).tolist() == labels.tolist()
    assert readout(-QUERIES).isfinite().all()
    assert readout(-QUERIES).argmax(1).max() < 3


@pytest.fixture(scope="module")
def with_text(tmp_path_factory):
    publish("clip", folder := tmp_path_factory.mktemp("clip"))
    return {"model.backbone": str(folder), "model.pretrained": True}


@pytest.mark.parametrize("method", ["simplecil", "ranpac", "fecam", "zero_shot"])
def test_a_closed_form_baseline_learns_tasks_and_is_saved_whole(video_store, with_text, tmp_path, method):
    state, scenario = start(video_store, with_text | {"method": method, "memory.size": 99})
    scores = learn(state, scenario).scores(scenario.test)
    assert torch.equal(read_state(state.config, tmp_path, write_state(state, tmp_path)).scores(scenario.test), scores)
    if method == "zero_shot":
        names = state.fixtures.encoder.embed_text(["red disc"])  # the first class is RedDisc
        expected = F.cosine_similarity(state.embedder.features(scenario.test), names)
        assert torch.allclose(scores[:, 0], expected, atol=1e-5)
