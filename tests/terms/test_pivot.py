import pytest
import torch
from support import learn, resumed_at, start, weights
from tiny_transformers import publish

from vidcl import InputError


def test_pivot_trains_its_tail_towards_fixed_names_and_resumes_exactly(video_store, tmp_path):
    publish("clip", tmp_path / "clip")
    changes = {"model.backbone": str(tmp_path / "clip"), "model.pretrained": True, "data.tasks": 2}
    changes |= {"method": "pivot", "model.tail_width": 4, "memory.codec": "jpeg"}
    unbroken, resumed = resumed_at(video_store, changes, tmp_path)
    assert torch.equal(weights(unbroken), weights(resumed))
    assert torch.equal(resumed.network.head.weight, resumed.names.of(resumed.classes, resumed.fixtures.encoder))
    untrained, scenario = start(video_store, changes)
    assert not torch.equal(untrained.network.tail.block.token, unbroken.network.tail.block.token)
    rows = torch.randn(2, 4, 8)
    assert not torch.allclose(unbroken.network.tail.block(rows), unbroken.network.tail.block(rows.flip(1)))
    with pytest.raises(InputError, match="model.text=true"):
        learn(start(video_store, changes | {"model.text": False})[0], scenario)
