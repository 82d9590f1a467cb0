from dataclasses import replace

import pytest
import support
import torch
from safetensors.torch import save_file

from vidcl import InputError
from vidcl.config import load_config
from vidcl.config.schema import ModelConfig
from vidcl.encoders.temporal_shift import shift_in_time
from vidcl.methods import resolve
from vidcl.models.assembly import divide
from vidcl.models.backbones import find_backbone, new_backbone
from vidcl.models.network import Batch, ClipNetwork
from vidcl.models.passes import WideConv


def network(classes=3, **settings):
    config = ModelConfig(**{"backbone": "tiny", "pretrained": False, "segments": 4, "size": 32} | settings)
    built = ClipNetwork(config, divide(new_backbone(find_backbone(config))[0], config, "none")[1]).train()
    built.head.grow(classes, torch.Generator().manual_seed(0), as_linear_layer=True)
    built.place(torch.device("cpu"), torch.float32)
    return built


def batch(clips=2, segments=4, size=32):
    return Batch(torch.from_numpy(support.noise(clips * segments, size, size)), None, torch.zeros(clips, dtype=int))


def count(module):
    return sum(weight.numel() for weight in module.parameters())


@pytest.mark.parametrize(
    ("changes", "mean"),
    [
        ({}, 0.485),
        ({"model.backbone": "vit_base_patch16_224.augreg_in21k"}, 0.5),
        ({"model.backbone": "vit_base_patch16_224.augreg_in21k", "model.mean": [0.1] * 3}, 0.1),
        ({"model.backbone": "x3d_xs"}, 0.45),
        ({"model.backbone": "x3d_xs", "model.pretrained": False}, 0.485),
    ],
)
def test_inputs_are_normalised_as_the_weights_expect(changes, mean):
    assert resolve(load_config(support.EMPTY, changes)).model.mean[0] == mean


@pytest.mark.parametrize(("side", "stride"), [(1, 1), (4, 1), (7, 2), (8, 2)])
def test_a_convolution_as_one_product_has_the_same_values_and_gradients(side, stride):
    torch.manual_seed(side)
    conv, x = WideConv(5, 6, 3, stride, 1, bias=False), torch.randn(3, 5, side, side, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        outputs = conv(x.bfloat16()).float()
    ours, plain = ([y, *torch.autograd.grad(y.square().sum(), [x, conv.weight])] for y in (outputs, conv(x)))
    assert all((a - b).norm() < 0.02 * b.norm() for a, b in zip(ours, plain, strict=True))


def test_published_parameter_counts():
    assert count(network(backbone="resnet34.tv_in1k").tail) == 21_284_672
    assert count(network(100, backbone="cifar_resnet18")) == 11_220_132
    assert count(network(200, backbone="cifar_resnet18")) == 11_271_432


def test_a_growing_head_keeps_its_old_rows():
    head = network().head
    before = head.weight.detach().clone()
    head.grow(500, torch.Generator().manual_seed(0))
    assert torch.equal(head.weight[:3], before)
    assert head.weight[3:].std().item() == pytest.approx(0.001, rel=0.1)
    assert not head.bias[3:].any()


def test_clip_logits_are_the_mean_of_frame_logits():
    tsn, clips = network().eval(), batch()
    frames = tsn(replace(clips, labels=torch.zeros(8, dtype=int)))
    assert torch.allclose(tsn(clips), frames.view(2, 4, 3).mean(1), atol=1e-6)


@pytest.mark.parametrize(
    ("backbone", "training", "passes"), [("tiny", False, 3), ("tiny_without_norm", True, 3), ("tiny", True, 8)]
)
def test_a_repeated_frame_is_encoded_once_where_that_changes_nothing(backbone, training, passes):
    tsn, order, seen = network(backbone=backbone).train(training), torch.tensor([0, 0, 0, 0, 1, 1, 2, 2]), []
    distinct = Batch(batch().inputs[:3], order, batch().labels)
    expected = tsn.encode(replace(distinct, inputs=distinct.inputs[order], order=None))
    tsn.tail.register_forward_hook(lambda module, inputs, output: seen.append(output.shape[:2].numel()))
    assert torch.allclose(tsn.encode(distinct), expected, atol=1e-6)
    assert seen == [passes]


def test_temporal_shift_stays_within_a_clip():
    shifted = shift_in_time(torch.arange(1.0, 7).view(6, 1, 1, 1).expand(6, 8, 1, 1), segments=3)[:, :3, 0, 0]
    assert shifted.T.tolist() == [[2, 3, 0, 5, 6, 0], [0, 1, 2, 0, 4, 5], [1, 2, 3, 4, 5, 6]]


@pytest.mark.parametrize(
    ("settings", "sees_time"),
    [
        ({"backbone": "cifar_resnet50", "bottleneck": 16}, False),
        ({"backbone": "slim_resnet18", "temporal": "tsm"}, True),
        ({"backbone": "resnet18", "temporal": "tsm"}, True),
        ({"backbone": "x3d_xs"}, True),
        ({"backbone": "slow_r50"}, True),
    ],
    ids=str,
)
def test_only_temporal_models_notice_a_reversed_clip(settings, sees_time):
    if settings["backbone"] in ("x3d_xs", "slow_r50"):
        pytest.importorskip("pytorchvideo")
    model, clips = network(dropout=0, **settings), batch()
    for module in model.modules():  # some residual branches start switched off
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            torch.nn.init.ones_(module.weight)
    backwards = replace(clips, inputs=clips.inputs.unflatten(0, (2, 4)).flip(1).flatten(0, 1))
    assert torch.allclose(model(clips), model(backwards), atol=2e-3) != sees_time


def test_missing_weights_are_an_error_and_a_local_file_is_the_way_out(tmp_path):
    with pytest.raises(InputError, match="model.pretrained to a .safetensors file"):
        network(backbone="test_resnet.r160_in1k", pretrained=True)
    donor = network(backbone="resnet18").tail.backbone
    save_file({name: value.contiguous() for name, value in donor.state_dict().items()}, tmp_path / "w.safetensors")
    loaded = network(backbone="resnet18", pretrained=str(tmp_path / "w.safetensors")).tail.backbone
    assert torch.equal(loaded.conv1.weight, donor.conv1.weight)


@pytest.mark.parametrize("name", ["resnet43", "resnet34.tv_in2k", "hf-hub:someone/model"])
def test_an_unknown_backbone_is_refused(name):
    with pytest.raises(InputError, match=name):
        network(backbone=name)


def test_an_unknown_backbone_gets_a_short_message():
    with pytest.raises(InputError) as refusal:
        network(backbone="zzzzqqqq")
    assert len(str(refusal.value)) < 500


@pytest.mark.parametrize(
    ("name", "activation"),
    [("vit_base_patch32_clip_224.openai", "QuickGELU"), ("vit_base_patch32_clip_224.laion2b", "GELU")],
)
def test_weights_get_the_activation_that_they_were_trained_with(name, activation):
    def built(settings):
        with torch.device("meta"):
            return type(find_backbone(settings).architecture({}).blocks[0].mlp.act).__name__

    assert built(resolve(load_config(support.EMPTY, {"model.backbone": name})).model) == activation
    assert built(ModelConfig(backbone=name)) == "GELU"  # as a model that was saved without the setting has it
