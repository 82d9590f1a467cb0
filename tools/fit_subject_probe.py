"""Fit vidcl/encoders/subject/probe.json, which scores a DINOv2 token as the kind of thing that moves.

It needs videos and no labels. The shipped probe is from the 432 training clips of 12 UCF-101 classes:

python tools/fit_subject_probe.py data/ucf101
"""

import json
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
import typer
from torch import Tensor

from vidcl.config.schema import ModelConfig
from vidcl.data.augmentation import resize
from vidcl.data.sampling import segment_frames
from vidcl.data.store import Store
from vidcl.encoders.subject.light import brighten, exposure
from vidcl.encoders.subject.networks import LAYER_SHARE, PROBE_FILE
from vidcl.files import write_text

BACKBONE, SIDE, CELLS = "vit_small_patch14_dinov2.lvd142m", 224, 16


def regress(tokens: Tensor, targets: Tensor, penalty: float) -> tuple[Tensor, Tensor]:
    tokens, targets = tokens.flatten(0, 1), targets.flatten()
    centred = tokens - tokens.mean(0)
    scatter = centred.T @ centred
    ridge = penalty * scatter.diag().mean() * torch.eye(len(scatter))
    weight = torch.linalg.solve(scatter + ridge, centred.T @ targets)
    return weight, targets.mean() - tokens.mean(0) @ weight


def observe(vit: Any, frames: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Of 32 frames: the middle one's tokens at the encoder's layer and at the last, and how much each patch changes."""
    frames = resize(frames, SIDE, SIDE).permute(0, 3, 1, 2) / 255
    grey = F.avg_pool2d(frames.mean(1)[None], 4)
    gain = exposure(grey)
    grey = brighten(grey, gain)[0]
    detail = grey - F.avg_pool2d(grey, 9, 1, 4, count_include_pad=False)
    change = F.adaptive_avg_pool2d(detail.diff(dim=0)[12:20].square().mean(0)[None], CELLS).sqrt().flatten()
    mean, std = (torch.tensor(values)[:, None, None] for values in (ModelConfig().mean, ModelConfig().std))
    layer = round(LAYER_SHARE * len(vit.blocks)) - 1
    pixels = (brighten(frames[16:17], gain) - mean) / std
    last, (early,) = vit.forward_intermediates(pixels, indices=[layer], output_fmt="NLC")
    return F.layer_norm(early[0], early.shape[2:]), last[0, 1:], change


@torch.no_grad()
def main(store: Path) -> None:
    vit, clips = timm.create_model(BACKBONE, pretrained=True, img_size=SIDE).eval(), Store(store).split("train")
    clips = clips.reduced([segment_frames(count, 32) for count in clips.frame_counts])
    observed = [observe(vit, torch.from_numpy(clips.decode(number))) for number in range(len(clips))]
    early, last, change = (torch.stack(part) for part in zip(*observed, strict=True))
    high = change.quantile(0.95, 1, keepdim=True)
    steady = change.median(1).values < 0.25 * high[:, 0]  # clips whose camera stands still
    moving, tokens = (change / high).clamp_max(1)[steady], last[steady]
    weight, bias = regress(tokens, moving, 1.0)
    for _ in range(3):  # keep what both moves and scores high, which drops background that the subject passes over
        scores = tokens @ weight + bias
        weight, bias = regress(tokens, ((scores > 0.5 * scores.amax(1, keepdim=True)) & (moving > 0.2)).float(), 0.3)
    weight, bias = regress(early, last @ weight + bias, 0.05)  # carry it over to the last layer that the encoder runs
    probe = {"backbone": BACKBONE, "bias": round(float(bias), 6), "weight": [round(w, 6) for w in weight.tolist()]}
    write_text(PROBE_FILE, json.dumps(probe) + "\n")


if __name__ == "__main__":
    typer.run(main)
