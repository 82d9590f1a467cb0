"""Make a model of the default recipe from generated features: `large_model.py FOLDER CLIPS CLASSES`.

It runs on whichever vidcl is imported, which may be the first release.
"""

import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from vidcl import Learner

RANK = 200  # of the directions in which classes and recordings differ
LONGEST_RECORDING = 4  # clips


class Generated(NamedTuple):
    features: torch.Tensor
    labels: np.ndarray
    recordings: np.ndarray
    digests: np.ndarray
    names: torch.Tensor  # in the space of the first block


def generate(clips: int, classes: int, widths: tuple[int, ...]) -> Generated:
    """Classes differ in size up to threefold. As in real features, each block is a unit vector, far from centred.

    A clip is its class, its recording and noise. The spectrum falls off, and later blocks say less of the class.
    """
    rng, _ = np.random.default_rng(0), torch.manual_seed(0)
    shares = np.linspace(1, 3, classes)
    labels = np.searchsorted(shares.cumsum(), (np.arange(clips) + 0.5) * shares.sum() / clips)
    cuts = np.isin(np.arange(clips), rng.integers(1, LONGEST_RECORDING + 1, clips).cumsum())
    recordings = (cuts | (np.diff(labels, prepend=0) > 0)).cumsum()
    spectrum = F.normalize(torch.arange(1, RANK + 1) ** -0.5, dim=0)
    blocks, names = [], []
    for number, width in enumerate(widths):
        basis, usual = spectrum[:, None] * torch.randn(RANK, width) / width**0.5, torch.randn(width) / width**0.5
        of_class, of_recording = torch.randn(classes, RANK), torch.randn(recordings[-1] + 1, RANK)
        hidden = 0.8 / (1 + number) * of_class[labels] + of_recording[recordings] + 0.5 * torch.randn(clips, RANK)
        blocks.append(F.normalize(usual + hidden @ basis + 0.4 * torch.randn(clips, width) / width**0.5).half())
        names.append(F.normalize(of_class @ basis + 2 * torch.randn(classes, width) / width**0.5))
    return Generated(torch.cat(blocks, 1), labels, recordings, rng.integers(1, 2**64, clips, np.uint64), names[0])


def class_name(label: int) -> str:
    return f"class {label}"


def fill(learner: Learner, clips: int, classes: int) -> None:
    """No group is stated, so recordings must be found by their signatures. The pictures fill their budget."""
    from vidcl.data.clips import Clips
    from vidcl.data.codecs import encode_within
    from vidcl.data.origins import Origin, clip_id
    from vidcl.data.signatures import UNIT, WIDTH, ZERO
    from vidcl.engine.editing import keep_pictures, log_step
    from vidcl.engine.learning import learn_described
    from vidcl.memory import pictures

    state = learner.state
    made = generate(clips, classes, state.network.tail.blocks.widths)
    scenes = torch.randn(made.recordings[-1] + 1, WIDTH)[made.recordings] + 0.4 * torch.randn(clips, WIDTH)
    described = {
        "features": made.features,
        "digests": torch.from_numpy(made.digests.view(np.int64)),
        "signatures": (ZERO + UNIT * F.normalize(scenes)).round().clamp(1, 255).byte(),
    }
    for digest, label in zip(made.digests.tolist(), made.labels, strict=True):
        name = f"{class_name(label)}/{clip_id(digest)}.mp4"
        state.ledger.origins[digest] = Origin(name, clip_id(digest), f"/videos/{name}", file_digest=digest)
    state.names.load_state_dict({"vectors": made.names})
    learn_described(state, described, made.labels, list(map(class_name, range(classes))))

    noise = np.random.default_rng(0).integers(0, 256, (pictures.FRAMES, 120, 160, 3), np.uint8)
    picture, scratch = encode_within(noise, pictures.CLIP_BYTES), state.fixtures.scratch
    pictured = np.sort(made.digests)[: int(1.1 * state.config.memory.pictures / sum(map(len, picture.blobs)))]
    offered = scratch.write((replace(picture, digest=digest) for digest in pictured.tolist()), pictures.META)
    keep_pictures(state, Clips.of(scratch.adopt(offered)))
    log_step(state, "learn")


def fill_first_release(learner: Any, clips: int, classes: int) -> None:
    """Its updates make no use of the last fit, so that is made from one clip a class, which saves minutes."""
    bank, fit_to_bank = (
        import_module("vidcl.memory.bank").FeatureBank,
        import_module("vidcl.learner.fitting").fit_to_bank,
    )
    made = generate(clips, classes, tuple(block.width for block in learner.network.trunk.blocks))
    arrays = made.labels, made.digests.view(np.int64), made.recordings
    columns = [made.features, *map(torch.from_numpy, arrays)]
    learner.bank = bank(*columns).merged(None, clips)
    first = np.unique(made.labels, return_index=True)[1]
    learner.fit = fit_to_bank(bank(*(column[first] for column in columns)), learner.embedder, classes)
    learner.classes, learner.class_tasks = list(map(class_name, range(classes))), [0] * classes
    learner.learnt, learner.tasks_done = np.stack([made.digests, made.labels.astype(np.uint64)], 1), 1


def main(folder: str, clips: str, classes: str) -> None:
    learner = Learner()
    (fill if hasattr(learner, "state") else fill_first_release)(learner, int(clips), int(classes))
    learner.save(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
