import copy

import pytest
import torch
from torch import nn

from vidcl.config.schema import ModelConfig
from vidcl.models import winograd
from vidcl.models.assembly import divide
from vidcl.models.backbones import find_backbone
from vidcl.models.network import ClipNetwork
from vidcl.seeding import stream


@pytest.fixture
def shortcuts(monkeypatch):
    """The shapes that took the short cut, which is switched on whatever this CPU is."""
    taken, apply = [], winograd.Convolution.apply
    monkeypatch.setattr(winograd, "suits_this_cpu", lambda: True)
    monkeypatch.setattr(winograd.Convolution, "apply", lambda x, weight: taken.append(x.shape) or apply(x, weight))
    return taken


def error(value, exact):
    return ((value - exact).norm() / exact.norm()).item()


@pytest.mark.parametrize("seed", range(25))
def test_values_and_two_orders_of_gradient_equal_the_direct_convolution(seed, monkeypatch):
    monkeypatch.setattr(winograd, "CHUNK_TILES", 7)
    torch.manual_seed(seed)
    images, inputs, outputs, height, width = stream("winograd", seed).integers(1, 14, 5).tolist()
    layout = torch.channels_last if seed % 2 else torch.contiguous_format
    x = torch.randn(images, inputs, height, width).contiguous(memory_format=layout)
    weight = torch.randn(outputs, inputs, 3, 3).contiguous(memory_format=layout)

    def results(convolve, *leaves):
        y = convolve(*(leaf.requires_grad_() for leaf in leaves))
        first = torch.autograd.grad(y.square().sum(), leaves, create_graph=True)
        return y, *first, *torch.autograd.grad(sum(part.square().sum() for part in first), leaves)

    exact = results(lambda *leaves: torch.conv2d(*leaves, padding=1), x.double(), weight.double())
    assert max(map(error, results(winograd.Convolution.apply, x, weight), exact)) < 1e-5


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"stride": 2},
        {"padding": 0},
        {"dilation": 2},
        {"groups": 2},
        {"kernel_size": 5},
        {"padding_mode": "reflect"},
    ],
    ids=str,
)
def test_other_kinds_of_convolution_stay_direct(change, shortcuts):
    conv, x = winograd.WinogradConv(64, 64, **{"kernel_size": 3, "padding": 1} | change), torch.randn(8, 64, 16, 16)
    assert error(conv(x), nn.Conv2d.forward(conv, x)) < 1e-5
    assert len(shortcuts) == (not change)


@pytest.mark.parametrize("backbone", ["resnet18", "cifar_resnet18"])
def test_a_placed_network_takes_the_short_cut_and_exports_without_it(backbone, shortcuts):
    size = 64 if backbone == "resnet18" else 16
    config = ModelConfig(backbone=backbone, pretrained=False, size=size)
    network = ClipNetwork(config, divide(find_backbone(config).architecture({}), config, "none")[1])
    direct, frames = copy.deepcopy(network), torch.randint(256, (2, 8, size, size, 3), dtype=torch.uint8)
    network.place(torch.device("cpu"), torch.float32)
    assert error(network.tail(frames), direct.tail(frames)) < 1e-5
    assert network.state_dict().keys() == direct.state_dict().keys()
    assert shortcuts
    shortcuts.clear()
    torch.export.export(network.tail, (frames,))
    assert not shortcuts
