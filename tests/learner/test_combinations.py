import pytest
import torch
from support import learn, start, weights

from vidcl import InputError, model_folder
from vidcl.learner.core import TaskLearner
from vidcl.learner.saving import read_state, write_state
from vidcl.memory.selectors import RESERVOIR, SELECTORS
from vidcl.methods import METHODS

TRAINED = [name for name, method in METHODS.items() if method.trains]
REGULARIZERS = ["im", "em", "ewc", "si", "mas", "fea", "tc"]
_alone = {}


@pytest.mark.parametrize("regularizer", REGULARIZERS)
@pytest.mark.parametrize("method", TRAINED)
def test_every_regularizer_changes_every_method(any_store, method, regularizer):
    changes = {"method": method, "memory.codec": "jpeg"}
    if regularizer == "fea" and not METHODS[method].has_memory:
        with pytest.raises(InputError, match="needs a memory"):
            start(any_store, changes | {"regularizers": regularizer})
        return
    if (any_store, method) not in _alone:
        _alone[any_store, method] = weights(learn(*start(any_store, changes), 2))
    added = {"regularizers": regularizer, f"terms.{regularizer}.weight": 0.4}
    # FEA's hinge is idle while one side's energy stays below the other's, so it gets both directions.
    variants = [{}, {"terms.fea.anchor": "current"}] if regularizer == "fea" else [{}]
    combined = (weights(learn(*start(any_store, changes | added | variant), 2)) for variant in variants)
    assert any(both.isfinite().all() and not torch.equal(both, _alone[any_store, method]) for both in combined)


@pytest.mark.parametrize("selector", [*SELECTORS, RESERVOIR])
@pytest.mark.parametrize("method", [name for name in TRAINED if METHODS[name].has_memory])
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
    unbroken, scenario = start(any_store, changes | {"train.epochs": 2})

    def save(training, _):
        if (training.task.index, training.done) == (1, 2):
            model_folder.commit(tmp_path, write_state(unbroken, tmp_path), None)

    learn(unbroken, scenario, on_step=save)
    resumed = TaskLearner(unbroken.config, load_weights=False)
    read_state(resumed, tmp_path, model_folder.read_manifest(tmp_path)["current"])
    assert torch.equal(weights(learn(resumed, scenario)), weights(unbroken))
    assert resumed.memory.clips.names == unbroken.memory.clips.names
