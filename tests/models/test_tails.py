import pytest
import torch

from vidcl.models.tails import Adapter, TemporalBlock

BLOCKS = {
    "adapter": (lambda: Adapter(6, 8), (2, 5, 6)),
    "frames": (lambda: TemporalBlock(6, 8, patches=False), (2, 5, 6)),
    "patches": (lambda: TemporalBlock(6, 8, patches=True), (2, 5, 4, 6)),
}


@pytest.mark.parametrize("name", BLOCKS)
def test_an_untrained_tail_leaves_the_features_as_they_are(name):
    build, shape = BLOCKS[name]
    rows = torch.randn(shape)
    assert torch.equal(build()(rows), rows[:, :, 0] if name == "patches" else rows)


@pytest.mark.parametrize("name", BLOCKS)
def test_only_temporal_tails_tell_forwards_from_backwards_and_none_mixes_clips(name):
    torch.manual_seed(0)
    build, shape = BLOCKS[name]
    block, rows = build(), torch.randn(shape)
    for weight in block.parameters():
        torch.nn.init.normal_(weight, std=0.5)
    forwards, backwards = block(rows).mean(1), block(rows.flip(1)).mean(1)
    assert torch.allclose(forwards, backwards, atol=1e-4) == (name == "adapter")
    assert torch.allclose(block(rows[:1]), block(rows)[:1], atol=1e-5)
