import numpy as np
import pytest
import torch
from support import learn, start

from vidcl.engine.editing import remap_classes
from vidcl.engine.learning import learn_task, refit
from vidcl.engine.saving import read_state, write_state
from vidcl.features.examples import Examples
from vidcl.readouts import READOUTS, HeldOut, Readout

# Class 1 is dropped, 0 and 3 are merged, and 2 comes first.
OLD_TO_NEW = np.array([1, -1, 0, 1])


def test_a_closed_form_model_equals_one_that_never_had_the_old_classes(video_store):
    changes = {"method": "frozen", "memory.size": 99}
    (edited, scenario), (direct, _) = start(video_store, changes), start(video_store, changes)
    remap_classes(learn(edited, scenario, 2), OLD_TO_NEW)
    refit(edited)
    clips = scenario.train[np.isin(scenario.train.labels, [0, 2, 3])]
    learn_task(direct, clips.relabelled(OLD_TO_NEW[clips.labels]), [scenario.classes[2], scenario.classes[0]])
    assert edited.classes == direct.classes
    assert edited.ledger.names_by_digest() == direct.ledger.names_by_digest()
    assert torch.allclose(edited.scores(scenario.test), direct.scores(scenario.test), atol=1e-5)


@pytest.mark.parametrize("method", ["icarl", "derpp", "er_ace", "bic"])
def test_every_part_of_a_trained_model_follows_and_it_goes_on_learning(video_store, tmp_path, method):
    state, scenario = start(video_store, {"method": method, "regularizers": "si"})
    learn(state, scenario, 2)
    rows, exemplars = state.network.head.weight.detach().clone(), state.memory.clips
    remap_classes(state, OLD_TO_NEW)
    refit(state)
    assert torch.allclose(state.network.head.weight, torch.stack([rows[2], (rows[0] + rows[3]) / 2]))
    expected = {name: OLD_TO_NEW[old] for name, old in zip(exemplars.names, exemplars.labels, strict=True) if old != 1}
    assert dict(zip(state.memory.clips.names, state.memory.clips.labels, strict=True)) == expected
    state = read_state(state.config, tmp_path, write_state(state, tmp_path))
    clips = scenario.train_clips(2)
    learn_task(state, clips.relabelled(clips.labels - 2), scenario.names_of(2))
    assert state.scores(scenario.test).shape == (12, 4)


class NearestClip(Readout):
    def fit(self, examples: Examples):
        self.register_buffer("stored", examples.features)
        self.register_buffer("members", torch.nn.functional.one_hot(examples.labels, examples.classes).float())
        return HeldOut(self(examples.features), torch.arange(len(examples)))

    def forward(self, features):
        return self.members[torch.cdist(features, self.stored).argmin(1)]


@pytest.mark.parametrize("method", ["frozen", "replay"])
def test_a_registered_readout_is_fitted_and_saved(video_store, tmp_path, monkeypatch, method):
    monkeypatch.setitem(READOUTS, "nearest_clip", NearestClip)
    changes = {"method": method, "readout": "nearest_clip", "readouts.ridge.penalty": 1, "memory.size": 99}
    state, scenario = start(video_store, changes)
    state = read_state(state.config, tmp_path, write_state(learn(state, scenario), tmp_path))
    assert {"nearest_clip", "ridge"} <= set(state.readouts.ready)
    remembered = state.memory.clips or scenario.train
    assert state.scores(remembered).argmax(1).tolist() == remembered.labels.tolist()
