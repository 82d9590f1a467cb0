"""Reading the model folders of earlier releases (docs/formats.md). Nothing on disk is changed."""

from collections.abc import Mapping
from typing import Any

import torch

from vidcl.data import origins, signatures
from vidcl.engine.parts import Tensors, prefixed, section
from vidcl.model_folder import Record

Files = Mapping[str, Tensors]  # the tensors of each file, by its role


def to_current_version(record: Record, files: Files) -> tuple[Record, Files]:
    for migrate in (_from_version_1, _from_version_2)[record.get("version", 1) - 1 :]:
        record, files = migrate(record, files)
    return record, files


def _from_version_2(record: Record, files: Files) -> tuple[Record, Files]:
    """Version 2 knew its clips by their digests alone, and kept no log."""
    unknown = origins.pack({}, files["state"]["ledger/digests"].numpy())
    named = [name for name, clips in zip(record["classes"], record["class_clips"], strict=True) if not clips]
    state = {**files["state"], "ledger/origins": torch.from_numpy(unknown)}
    return record | {"named": named, "steps": [], "erasures": 0}, {**files, "state": state}


def _from_version_1(record: Record, files: Files) -> tuple[Record, Files]:
    """Version 1 had one `trunk`, which the frozen method never trained, and one threshold on free energy alone."""
    old, trunk = files["state"], files["backbone"]
    frozen = record["config"]["method"] == "frozen"
    encoder = {name: weight for name, weight in trunk.items() if frozen and name.startswith("backbone.")}
    digests, labels = old["learnt/clips"].unbind(1)
    memory = section(old, "memory")
    if frozen:
        memory = _bank(section(old, "bank"))
        held = torch.isin(digests, memory["digests"])  # it went on counting clips that it had dropped
        digests, labels = digests[held], labels[held]
    training = {
        key.replace("momentum/", "optimizer/momentum_buffer/"): t for key, t in section(old, "training").items()
    }
    sections = {
        "ledger": {"digests": digests.contiguous(), "labels": labels.contiguous()},
        "network/head": section(old, "head"),
        "memory": memory,
        "readouts": section(old, "readouts"),
        "terms/kept": section(old, "terms"),
        "training": training,
        "attachments": section(old, "attachments"),
    }
    state = {name.replace("/trunk.", "/tail."): tensor for name, tensor in prefixed(sections).items()}
    tail = {name: weight for name, weight in trunk.items() if name not in encoder}
    calibration: dict[str, Any] = dict(record["calibration"])
    threshold = calibration.pop("threshold")
    calibration["thresholds"] = {} if threshold is None else {"0.05": threshold}
    return record | {"calibration": calibration}, {"encoder": encoder, "tail": tail, "state": state}


def _bank(columns: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """Its clips have no signatures, so they keep the groups that they have."""
    rows = len(columns["labels"])
    blank = torch.zeros(rows, signatures.WIDTH, dtype=torch.uint8)
    return columns | {"stated": torch.ones(rows, dtype=torch.bool), "signatures": blank}
