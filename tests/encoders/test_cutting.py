import pytest
import timm
import torch
from support import learn, start
from torch import nn

from vidcl import InputError
from vidcl.encoders.cutting import cut_after
from vidcl.encoders.small_resnet import SmallResNet
from vidcl.models.backbones import BACKBONES


def sample(clips):
    return torch.zeros(clips, 3, 160, 160)


def build(name):
    return SmallResNet(4).eval() if name == "small" else timm.create_model(name, num_classes=0).eval()


@pytest.mark.parametrize(
    ("name", "layer", "first_trained"),
    [
        ("test_resnet", "layer2", "layer3."),
        ("test_resnet", "conv1", "bn1."),
        ("test_vit", "blocks.3", "blocks.4."),
        ("test_convnext", "stages.1", "stages.2."),
        ("test_efficientnet", "blocks.2", "blocks.3."),
        ("vit_small_patch16_dinov3", "blocks.9", "blocks.10."),
        ("small", "blocks.5", "blocks.6."),
    ],
)
def test_the_halves_compute_the_whole_and_share_out_its_weights(name, layer, first_trained):
    backbone, pixels = build(name), torch.randn(2, 3, 160, 160)
    front, back = cut_after(backbone, layer, sample)
    assert torch.equal(back(front(pixels)), backbone(pixels))
    assert sorted([*front.state_dict(), *back.state_dict()]) == sorted(backbone.state_dict())
    assert next(iter(back.state_dict())).startswith(first_trained)


@pytest.mark.parametrize(
    ("layer", "cause"), [("layer9", "Did you mean 'layer4'"), ("layer2.0.conv1", "a connection passes it by")]
)
def test_a_bad_place_is_refused(layer, cause):
    with pytest.raises(InputError, match=cause):
        cut_after(build("test_resnet"), layer, sample)


def test_temporal_shifts_survive_the_cut(video_store):
    changes = {"model.backbone": "slim_resnet18", "model.temporal": "tsm", "model.segments": 4}
    (whole, scenario), (cut, _) = (
        start(video_store, changes),
        start(video_store, changes | {"model.freeze": "blocks.3"}),
    )
    assert torch.allclose(whole.embedder.features(scenario.test), cut.embedder.features(scenario.test), atol=1e-5)


class ClipModule(nn.Sequential):
    takes_clips, num_features = True, 6

    def __init__(self):
        super().__init__(nn.Conv3d(3, 4, 2), nn.Tanh(), nn.Conv3d(4, 6, 1), nn.AdaptiveAvgPool3d(1), nn.Flatten())


@pytest.mark.parametrize("freeze", ["none", "1", "all"])
def test_a_users_module_may_take_whole_clips(video_store, monkeypatch, freeze):
    monkeypatch.setitem(BACKBONES, "clips", ClipModule)
    changes = {"model.backbone": "clips", "model.tail": "adapter"}
    (whole, scenario), (state, _) = start(video_store, changes), start(video_store, changes | {"model.freeze": freeze})
    assert torch.allclose(state.embedder.features(scenario.test), whole.embedder.features(scenario.test), atol=1e-6)
    assert learn(state, scenario).scores(scenario.test).shape == (12, 6)
