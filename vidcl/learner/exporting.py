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

from vidcl.errors import InputError, import_extra
from vidcl.files import write_bytes
from vidcl.learner.core import TaskLearner

TOLERANCE = 0.01  # on probabilities; runtimes round resized pixels differently
Runner = Callable[[torch.Tensor], Sequence[Any]]


class Classifier(nn.Module):
    """uint8 clips [B, T, 3, H, W], of any size, to probabilities [B, classes] and free energy [B]."""

    def __init__(self, learner: TaskLearner) -> None:
        super().__init__()
        self.trunk, self.readout = copy.deepcopy((learner.network.trunk, learner.readout))
        self.trunk.dtype = torch.float32
        self.augmenter, self.calibration = learner.embedder.loader.augmenter, learner.fit.calibration
        self.cpu().eval().requires_grad_(False)
        for tensor in (*self.parameters(), *self.buffers()):  # torch.export warns of any other layout
            tensor.data = tensor.contiguous()

    def forward(self, clips: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        size = self.augmenter.size
        height, width = self.augmenter.test_size(clips.shape[3], clips.shape[4])
        planes = F.interpolate(clips.flatten(0, 1).float(), (height, width), mode="bilinear", antialias=True)
        # Indexing, where a slice would need proof that the resized frame is large enough.
        planes = planes.index_select(2, torch.arange(size) + (height - size) // 2)
        planes = planes.index_select(3, torch.arange(size) + (width - size) // 2)
        features = self.trunk(planes.permute(0, 2, 3, 1))
        scores = self.readout(features.unflatten(0, (clips.shape[0], -1)).mean(1))
        return self.calibration.probabilities(scores), self.calibration.energy(scores)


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


def export(learner: TaskLearner, path: Path) -> float:
    """Write `path`, and return the largest difference between its probabilities and the eager model's."""
    convert = {".onnx": _as_onnx, ".pt2": _as_program}.get(path.suffix)
    if convert is None:
        raise InputError(f"{path} must end in .onnx, or in .pt2 for a torch.export program.")
    for module in ("onnxscript", "onnxruntime") if convert is _as_onnx else ():
        import_extra(module, "onnx")
    classifier, segments, size = Classifier(learner), learner.config.model.segments, learner.config.model.size
    free = dict.fromkeys((0, 3, 4), torch.export.Dim.AUTO)
    program = torch.export.export(classifier, (_sample(2, segments, size + 19, size + 53),), dynamic_shapes=(free,))
    about = {"classes": learner.classes, "frames": segments, "unknown_above": learner.fit.calibration.threshold}
    content, run = convert(program, about)
    samples = _sample(1, segments, 2 * size, size + 7), _sample(3, segments, size, size + 30)
    difference = max(float((torch.as_tensor(run(s)[0]) - classifier(s)[0]).abs().max()) for s in samples)
    if not difference <= TOLERANCE:
        raise InputError(f"The exported model differs from the original by {difference:.3g}, so it was not kept.")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, content)
    return difference
