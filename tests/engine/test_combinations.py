import pytest
import torch
from support import TAILS, learn, resumed_at, start, weights

from vidcl import InputError
from vidcl.memory.selectors import RESERVOIR, SELECTORS
from vidcl.methods import METHODS

TRAINED = [name for name, method in METHODS.items() if method.terms and "model.text" not in method.defaults]
REGULARIZERS = ["im", "em", "ewc", "si", "mas", "fea", "tc"]
_alone = {}


@pytest.mark.parametrize("regularizer", REGULARIZERS)
@pytest.mark.parametrize("method", TRAINED)
def test_every_regularizer_changes_every_method(any_store, method, regularizer):
    changes = {"method": method, "memory.codec": "jpeg"}
    if regularizer == "fea" and not METHODS[method].memory.has_frames:
        with pytest.raises(InputError, match="needs a memory"):
            start(any_store, changes | {"regularizers": regularizer})
        return
    if (any_store, method) not in _alone:
        _alone[any_store, method] = weights(learn(*start(any_store, changes), 2))
    added = {"regularizers": regularizer, f"terms.{regularizer}.weight": 0.4}
    added[f"terms.{regularizer}.discount"] = "none"  # a discount would move the weights even if the term did nothing
    # FEA's hinge is idle while one side's energy stays below the other's, so it gets both directions.
    variants = [{}, {"terms.fea.anchor": "current"}] if regularizer == "fea" else [{}]
    combined = (weights(learn(*start(any_store, changes | added | variant), 2)) for variant in variants)
    assert any(both.isfinite().all() and not torch.equal(both, _alone[any_store, method]) for both in combined)


@pytest.mark.parametrize("selector", [*SELECTORS, RESERVOIR])
@pytest.mark.parametrize("method", [name for name in TRAINED if METHODS[name].memory.has_frames])
def test_every_method_takes_every_selector(any_store, method, selector):
    changes = {"method": method, "memory.selector": selector, "readout": "linear", "memory.codec": "jpeg"}
    learner, scenario = start(any_store, changes)
    learn(learner, scenario, 2)
    assert weights(learner).isfinite().all()
    assert len(learner.memory.clips) == 12
    assert set(learner.memory.clips.names) <= set(scenario.train.names)


@pytest.mark.parametrize(
    "changes",
    [{"method": method} for method in TRAINED]
    + [{"method": "replay", "regularizers": name} for name in REGULARIZERS]
    + [{"method": "der", "memory.selector": "energy"}, {"method": "er", "train.precision": "fp16"}],
    ids=lambda changes: "-".join(changes.values()),
)
def test_a_learner_saved_mid_task_ends_as_an_unbroken_one(any_store, tmp_path, changes):
    unbroken, resumed = resumed_at(any_store, changes | {"train.epochs": 2}, tmp_path)
    assert torch.equal(weights(resumed), weights(unbroken))
    assert resumed.memory.clips.names == unbroken.memory.clips.names


PARTS = (
    [{"method": method} for method in TRAINED]
    + [{"method": "replay", "regularizers": name} for name in REGULARIZERS]
    + [{"method": "replay", "memory.selector": name} for name in SELECTORS]
)


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("changes", PARTS, ids=lambda changes: "-".join(changes.values()))
def test_every_tail_trains_and_resumes_with_every_part(video_store, image_store, tmp_path, tail, changes):
    # Videos and images take turns, so that each tail and each part meets both.
    store = (video_store, image_store)[(list(TAILS).index(tail) + PARTS.index(changes)) % 2]
    changes = changes | TAILS[tail] | {"data.classes": 4, "data.tasks": 2, "memory.codec": "jpeg"}
    untrained = start(store, changes)[0]
    unbroken, resumed = resumed_at(store, changes, tmp_path)
    assert torch.equal(weights(resumed), weights(unbroken))
    assert weights(unbroken).isfinite().all()
    before, after = ([*state.network.tail.parameters()] for state in (untrained, unbroken))
    assert not torch.equal(before[-1], after[-1])
    frozen = (state.fixtures.encoder.state_dict().values() for state in (untrained, unbroken))
    assert all(map(torch.equal, *frozen))
