"""One graph from raw frames to probabilities, as ONNX or as a `torch.export` program."""

import copy
import io
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from torch import nn

from vidcl.engine.state import State
from vidcl.errors import InputError, import_extra
from vidcl.files import write_bytes
from vidcl.readouts.calibration import Evidence

TOLERANCE = 0.01  # on probabilities; runtimes round resized pixels differently
Runner = Callable[[torch.Tensor], Sequence[Any]]


class Classifier(nn.Module):
    """uint8 clips [B, T, 3, H, W], of any size, to probabilities [B, classes] and energy [B]."""

    def __init__(self, state: State) -> None:
        super().__init__()
        self.augmenter, self.calibration = state.fixtures.feed.loader.augmenter, state.judgement.calibration
        encoder = state.fixtures.encoder
        neighbours = state.stored_neighbours() if self.calibration.distance_slope else None
        stages = encoder, state.network.tail, state.readouts.main, neighbours
        without_text = {id(encoder.text_tower): None} if encoder else {}
        self.encoder, self.tail, self.readout, self.neighbours = copy.deepcopy(stages, without_text)
        self.tail.dtype = torch.float32
        self.cpu().eval().requires_grad_(False)
        for tensor in (*self.parameters(), *self.buffers()):  # torch.export warns of any other layout
            tensor.data = tensor.contiguous()

    def forward(self, clips: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        rows = self.augmenter.test_view(clips.flatten(0, 1).permute(0, 2, 3, 1))
        if self.encoder:
            rows = self.encoder(rows)
        features = self.tail(rows.unflatten(0, (clips.shape[0], -1))).mean(1)
        evidence = Evidence(self.readout(features), self.neighbours(features) if self.neighbours else None)
        return self.calibration.probabilities(evidence.scores), self.calibration.energy(evidence)


def _sample(clips: int, segments: int, height: int, width: int) -> torch.Tensor:
    coarse = torch.rand(clips * segments, 3, 6, 6, generator=torch.Generator().manual_seed(clips))
    frames = F.interpolate(255 * coarse, (height, width), mode="bilinear")
    return frames.to(torch.uint8).unflatten(0, (clips, segments))


def _as_program(program: torch.export.ExportedProgram, about: dict[str, Any]) -> tuple[bytes, Runner]:
    # Not straight to the file: PyTorch's writer aborts the process when the disk is full.
    torch.export.save(program, buffer := io.BytesIO(), extra_files={"vidcl.json": json.dumps(about)})
    buffer.seek(0)
    return buffer.getvalue(), torch.export.load(buffer).module()


def _as_onnx(program: torch.export.ExportedProgram, about: dict[str, Any]) -> tuple[bytes, Runner]:
    names: dict[str, Any] = {"input_names": ["clips"], "output_names": ["probabilities", "energy"]}
    converted = torch.onnx.export(program, dynamo=True, verbose=False, **names)
    assert converted is not None
    converted.model.metadata_props["vidcl"] = json.dumps(about)
    content = converted.model_proto.SerializeToString()
    session = import_extra("onnxruntime", "onnx").InferenceSession(content)
    return content, lambda clips: session.run(None, {"clips": clips.numpy()})


def export(state: State, path: Path) -> float:
    """Write `path`, and return the largest difference between its probabilities and the eager model's."""
    convert = {".onnx": _as_onnx, ".pt2": _as_program}.get(path.suffix)
    if convert is None:
        raise InputError(f"{path} must end in .onnx, or in .pt2 for a torch.export program.")
    for module in ("onnxscript", "onnxruntime") if convert is _as_onnx else ():
        import_extra(module, "onnx")
    classifier, segments, size = Classifier(state), state.config.model.segments, state.config.model.size
    free = dict.fromkeys((0, 3, 4), torch.export.Dim.AUTO)
    program = torch.export.export(classifier, (_sample(2, segments, size + 19, size + 53),), dynamic_shapes=(free,))
    threshold = state.judgement.calibration.threshold(state.config.false_alarms)
    about = {"classes": state.classes, "frames": segments, "unknown_above": threshold}
    content, run = convert(program, about)
    samples = _sample(1, segments, 2 * size, size + 7), _sample(3, segments, size, size + 30)
    difference = max(float((torch.as_tensor(run(s)[0]) - classifier(s)[0]).abs().max()) for s in samples)
    if not difference <= TOLERANCE:
        raise InputError(f"The exported model differs from the original by {difference:.3g}, so it was not kept.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, content)
    return difference
