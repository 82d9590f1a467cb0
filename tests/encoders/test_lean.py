"""The stand-ins that a working copy has on an x86 CPU must compute what the libraries' own blocks do."""

import pytest
import timm
import torch
from hypothesis import given
from hypothesis import strategies as st
from tiny_transformers import publish
from torch import nn

from vidcl import hardware
from vidcl.encoders.lean.blocks import VitBlock, XClipBlock
from vidcl.encoders.lean.products import Int8Product, PatchProduct

pytestmark = pytest.mark.skipif(not hardware.cpu_suits_onednn(), reason="needs an x86 CPU")
needs_int8 = pytest.mark.skipif(not hardware.cpu_has_int8(), reason="needs VNNI")
PRECISIONS = [
    (torch.float32, 1e-5),
    pytest.param(torch.bfloat16, 0.03, marks=pytest.mark.skipif(not hardware.cpu_has_bf16(), reason="needs bf16")),
    pytest.param(torch.int8, 0.05, marks=needs_int8),
]


def scrambled(module):
    """New weights are so small, or so uniform, that a wrong factor or a missing bias would not show."""
    torch.manual_seed(0)
    for weight in module.requires_grad_(False).parameters():
        weight.normal_(std=0.25 if weight.ndim > 1 else 0.7)
    return module.eval()


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
@pytest.mark.parametrize("options", [{"init_values": 1.0, "qkv_bias": True}, {}], ids=["dinov2", "bare"])
def test_a_vit_block_is_timms(dtype, tolerance, options):
    block, tokens = scrambled(timm.models.vision_transformer.Block(32, 2, **options)), torch.randn(3, 7, 32)
    assert VitBlock.fits(block)
    assert error(VitBlock(block, dtype, class_only=False)(tokens), block(tokens)) < tolerance
    assert error(VitBlock(block, dtype, class_only=True)(tokens), block(tokens)[:, :1]) < tolerance


@pytest.mark.parametrize("options", [{"qk_norm": True}, {"act_layer": nn.SiLU}, {"scale_mlp_norm": True}])
def test_other_kinds_of_block_are_left_alone(options):
    assert not VitBlock.fits(timm.models.vision_transformer.Block(32, 2, norm_layer=nn.LayerNorm, **options))


@pytest.mark.parametrize(("dtype", "tolerance"), PRECISIONS)
def test_an_xclip_block_is_that_of_transformers(tmp_path, dtype, tolerance):
    block, tokens = scrambled(publish("xclip", tmp_path).vision_model.encoder.layers[0]), torch.randn(8, 5, 16)
    assert error(XClipBlock(block, dtype, class_only=False)(tokens, None), block(tokens, None)) < tolerance
    assert error(XClipBlock(block, dtype, class_only=True)(tokens, None), block(tokens, None)[:, :1]) < tolerance


def test_patches_are_embedded_as_the_convolution_does():
    convolution, images = scrambled(nn.Conv2d(3, 5, 4, 4)), torch.randn(2, 3, 8, 13)
    assert error(PatchProduct(convolution, torch.float32)(images), convolution(images)) < 1e-5


@needs_int8
@given(st.integers(0, 999), st.integers(1, 70), st.sampled_from([-9, 0, 9]))
def test_int8_is_within_its_rounding_for_rows_of_any_size_and_sign(seed, width, shift):
    torch.manual_seed(seed)
    weight, bias = torch.randn(6, width) * torch.logspace(-3, 2, 6)[:, None], torch.randn(6)
    rows = (torch.randn(5, width) + shift) * torch.tensor([0, 1e-4, 1, 1, 1e4])[:, None]
    product = Int8Product(weight, bias)
    found = product(rows.clone())
    bound = 2 * width / 254 * rows.abs().amax(1)[:, None] * weight.abs().amax(1)
    assert ((found - (rows @ weight.T + bias)).abs() <= 1.01 * bound + 1e-6).all()
    assert torch.equal(product(rows[2:3].clone()), found[2:3])
