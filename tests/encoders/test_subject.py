import json

import pytest
import torch
import torch.nn.functional as F

from vidcl.config import load_config
from vidcl.encoders.subject import flow
from vidcl.encoders.subject.finding import MAP, find_subject
from vidcl.encoders.subject.light import brighten, exposure
from vidcl.encoders.subject.networks import PROBE_FILE


@pytest.mark.parametrize(("right", "down"), [(0, 0), (3, 0), (0, -2), (-2, 2)])
def test_optical_flow_finds_a_shift(right, down):
    torch.manual_seed(0)
    texture = sum(F.interpolate(torch.rand(1, 1, n, n), (128, 128), mode="bicubic") for n in (8, 24))[0, 0] / 2
    frames = torch.stack([texture, texture.roll((down, right), (0, 1))])[None, :, 16:112, 16:112]
    steps = flow.optical_flow(frames)[0, 0, :, 4:-4, 4:-4].mean((1, 2)) * flow.SIDE / 64
    assert steps.tolist() == pytest.approx([right, down], abs=0.4)


@pytest.mark.parametrize(("row", "column"), [(8, 40), (30, 12)])
def test_the_box_goes_to_the_moving_subject_and_not_to_flicker(row, column):
    grey = torch.rand(1, 8, 1, 1).expand(1, 8, MAP, MAP) * 0.2
    grey[:, ::2, row : row + 8, column : column + 4] = 1
    scores = torch.zeros(1, 14, 14)
    scores[:, row // 4 : row // 4 + 3, column // 4 : column // 4 + 1] = 1
    x, y, _, half_height = find_subject(grey, scores)[0].tolist()
    assert [(x + 1) * MAP / 2, (y + 1) * MAP / 2] == pytest.approx([column + 2, row + 4], abs=3)
    assert half_height < 0.4


def test_dark_clips_are_lifted_and_bright_ones_left_alone():
    clips = torch.tensor([0.03, 0.6]).view(2, 1, 1, 1).expand(2, 3, 4, 4)
    assert brighten(clips, exposure(clips)).mean((1, 2, 3)).tolist() == pytest.approx([0.28, 0.6], abs=0.02)


def test_the_shipped_probe_belongs_to_the_default_backbone():
    probe = json.loads(PROBE_FILE.read_bytes())
    assert (probe["backbone"], len(probe["weight"])) == (load_config("learn").model.backbone, 384)
