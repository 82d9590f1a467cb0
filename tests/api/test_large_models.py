"""A model with more clips than are fitted in the plain way. Most of its features are made up."""

import shutil

import numpy as np
import pytest
import torch
from months import JANUARY, SMALL, month

from vidcl import Learner, model_folder
from vidcl.data.origins import Origin, clip_id
from vidcl.data.signatures import WIDTH
from vidcl.engine.judging import SAMPLED
from vidcl.engine.learning import learn_described, refit
from vidcl.features.examples import MANY_CLIPS
from vidcl.memory import bank
from vidcl.readouts import search

CLIPS, CLASSES = MANY_CLIPS + 100, JANUARY + [f"made up {number}" for number in range(18)]


@pytest.fixture(scope="module", autouse=True)
def small_shards_and_samples():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bank, "SHARD_BYTES", 300_000)
        patch.setattr(search, "selection_sample", lambda labels: torch.arange(100))
        yield


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Its bank is full."""
    learner = Learner(overrides=SMALL | {"model.segments": 8, "memory.size": CLIPS})
    state, labels = learner.state, np.arange(CLIPS) % 19 + 1
    labels[:20] = 0
    torch.manual_seed(0)
    centres = torch.randn(len(CLASSES), state.network.tail.blocks.width)[labels]
    digests = np.random.default_rng(0).integers(1, 2**64, CLIPS, np.uint64)
    described = {
        "features": (0.05 * (centres + 4 * torch.randn_like(centres))).half(),
        "digests": torch.from_numpy(digests.view(np.int64)),
        "signatures": torch.zeros(CLIPS, WIDTH, dtype=torch.uint8),
    }
    state.ledger.origins = {digest: Origin(clip_id(digest), clip_id(digest)) for digest in digests.tolist()}
    learn_described(state, described, labels, CLASSES)
    learner.save(folder := tmp_path_factory.mktemp("large") / "model")
    return folder


@pytest.fixture
def model(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "model")


def afresh(learner):
    state = learner.state.copy()
    state.memory.load_state_dict({key: t for key, t in state.memory.state_dict().items() if "workings" not in key})
    refit(state)
    return state


def assert_as_if_fitted_afresh(learner):
    state, fresh = learner.state, afresh(learner)
    assert torch.allclose(state.readouts.main.weight, fresh.readouts.main.weight, atol=1e-4)
    assert state.judgement.accuracy() == pytest.approx(fresh.judgement.accuracy(), abs=0.2)
    assert state.judgement.calibration.thresholds == pytest.approx(fresh.judgement.calibration.thresholds, abs=1e-3)


def test_updates_share_most_files_and_equal_a_fresh_fit_also_after_undoing(model, shapes, tmp_path):
    shards = set(model.glob("shard-*"))
    for number in range(2):
        learner = Learner.load(model)
        update = learner.learn(month(shapes, tmp_path / str(number), JANUARY[:1], slice(number, number + 1)))
        learner.save(model)
        assert (update.clips, sum(update.dropped.values()), update.basis) == (1, 1, SAMPLED)
    assert len(shards) >= 8 >= 2 * len(set(model.glob("shard-*")) - shards)
    assert len(list(model.glob("workings-*"))) == 1
    assert Learner.load(model).state.memory.features.equal(learner.state.memory.features)
    learner.relabel(learner.clips()[0], CLASSES[5])
    assert_as_if_fitted_afresh(learner)
    Learner.undo(model)
    assert "workings" not in model_folder.read_manifest(model)["current"]["files"]
    learner = Learner.load(model)
    learner.rename(CLASSES[3], CLASSES[4])
    assert_as_if_fitted_afresh(learner)


def test_a_forgotten_clip_leaves_neither_bytes_nor_rounding(model):
    learner = Learner.load(model)
    trace = learner.state.memory.features[7].numpy().tobytes()[:64]
    assert any(trace in path.read_bytes() for path in model.glob("*-*"))
    learner.forget(clips=clip_id(int(learner.state.memory.digests[7])))
    learner.save(model)
    assert not any(trace in path.read_bytes() for path in model.glob("*-*"))
    kept, fresh = Learner.load(model).state.memory.state_dict(), afresh(learner).memory.state_dict()
    assert kept.keys() == fresh.keys() and all(tensor.equal(fresh[key]) for key, tensor in kept.items())


def test_every_clip_can_be_scored_and_a_pool_can_be_added(model, shapes, tmp_path):
    learner = Learner.load(model)
    assert len(learner.state.copy().readouts.main.fit(learner.state.examples()).rows) == CLIPS
    assert learner.learn(unlabelled=month(shapes, tmp_path / "pool", JANUARY, slice(2))).unlabelled == 4
