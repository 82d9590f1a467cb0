from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vidcl.config.schema import MemoryConfig
from vidcl.memory import frames
from vidcl.memory.reservoir import Slots
from vidcl.memory.selectors import SELECTORS, energy_gap, free_energy, herd
from vidcl.seeding import stream

Z = torch.tensor([[2.0, 0, -1], [0, 1, 0.5]])


class Given:
    """Candidates whose features and logits are given."""

    def __init__(self, features, logits, labels=None, **settings):
        self.features, self.logits, self.options = features, logits, settings
        self.clips = SimpleNamespace(labels=np.zeros(len(logits), int) if labels is None else labels)
        self.settings = MemoryConfig(**settings)

    def __len__(self):
        return len(self.logits)

    def __getitem__(self, rows):
        return Given(self.features[rows], self.logits[rows], self.clips.labels[rows], **self.options)


def drawn(count, seed=0, **settings):
    rng = stream(seed)
    return Given(torch.tensor(rng.normal(1, 1, (count, 6))), torch.tensor(rng.normal(size=(count, 4))), **settings)


def test_energies():
    assert free_energy(Z).tolist() == pytest.approx([-2.169846, -1.680270])
    assert energy_gap(Z).tolist() == [-2, -0.5]
    assert SELECTORS["esr"](Given(Z, Z), 1, stream(0))[0] == 1
    assert SELECTORS["esr"](Given(Z, Z, prefer="confident"), 1, stream(0))[0] == 0


def test_herding_order():
    angles = torch.tensor([0.0, 10, 25, 50, 90, 100]).deg2rad()
    assert herd(torch.stack([angles.cos(), angles.sin()], 1), 6).tolist() == [3, 2, 4, 0, 5, 1]


@given(st.integers(3, 25), st.integers(0, 99))
def test_herding_is_the_exact_greedy_choice(count, seed):
    unit, chosen = torch.nn.functional.normalize(drawn(count, seed).features).numpy(), []
    for _ in range(count):
        left = [i for i in range(count) if i not in chosen]
        chosen.append(min(left, key=lambda i: np.linalg.norm(unit.mean(0) - unit[[*chosen, i]].mean(0))))
    assert herd(torch.tensor(unit), count).tolist() == chosen


def test_esr_keeps_the_least_sure_of_a_random_pool():
    candidates, random = drawn(60), SELECTORS["random"](drawn(60), 5, stream(1))
    assert set(SELECTORS["esr"](drawn(60, alpha=1), 5, stream(1))) == set(random[:5])
    ranking = SELECTORS["esr"](candidates, 5, stream(1))
    assert set(ranking) == set(random[:15])
    assert (energy_gap(candidates.logits[ranking]).diff() <= 0).all()


@given(st.integers(1, 10), st.integers(0, 99))
def test_every_prefix_of_the_energy_ranking_covers_the_strata_evenly(quarter, seed):
    candidates = drawn(4 * quarter, seed)
    strata = free_energy(candidates.logits).argsort().argsort().numpy() // quarter
    ranking = SELECTORS["energy"](candidates, 4 * quarter, stream(0))
    assert sorted(ranking) == list(range(4 * quarter))
    assert all(np.ptp(np.bincount(strata[ranking[:kept]], minlength=4)) <= 1 for kept in range(1, len(ranking)))


def test_one_stratum_is_herding_and_classes_take_turns():
    labels = np.repeat([3, 5], [8, 2])
    ranking = SELECTORS["energy"](drawn(10, labels=labels, strata=1), 6, stream(0))
    assert ranking.tolist() == SELECTORS["herding"](drawn(10, labels=labels), 6, stream(0)).tolist()
    assert labels[ranking].tolist()[:6] == [3, 5, 3, 5, 3, 3]


def test_a_reservoir_holds_each_offer_equally_often(rng):
    present = np.zeros(20)
    for _ in range(1500):
        slots = Slots(np.zeros(0, np.int64))
        for batch in np.split(np.arange(20), [3, 11]):
            slots = slots.offer(batch, 5, rng, np.ones(len(batch), bool))
            assert (slots.ids[slots.written] == batch[slots.admitted]).all()
        present[slots.ids] += 1 / 1500
    assert present == pytest.approx(np.full(20, 0.25), abs=0.04)


def test_frame_policies(rng):
    scenes = torch.eye(3)[[0, 0, 0, 0, 0, 1, 1, 2]]
    logits = torch.tensor([0.0, 0, 5, 0, 0, 4, 0, 3])[:, None]
    assert sorted(frames.lowest_energy(8, 3, rng, lambda: (scenes, logits))) == [2, 5, 7]
    assert sorted(frames.diverse(8, 3, rng, lambda: (scenes, logits))) == [0, 5, 7]
    assert len(set(frames.random_frames(8, 8, rng, None))) == 8
