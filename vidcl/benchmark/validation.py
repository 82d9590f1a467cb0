"""Scoring the head on validation clips while a task trains. It changes nothing in the run."""

import numpy as np
import torch
import torch.nn.functional as F

from vidcl.benchmark.tasks import Scenario
from vidcl.config import Config
from vidcl.engine.state import State
from vidcl.errors import InputError


def check_validation(config: Config, scenario: Scenario) -> None:
    if config.train.validate_every and scenario.validation is None:
        raise InputError(
            "train.validate_every needs validation clips, and this data has none apart from those that results are "
            "reported on. Add data.evaluate_on=val, which holds groups out of the training clips."
        )


@torch.no_grad()
def validate(state: State, scenario: Scenario) -> dict[str, float]:
    """The cross-entropy and the accuracy on the classes seen so far; and the accuracy on old and new ones apart."""
    assert scenario.validation is not None
    current = scenario.labels_of(state.ledger.tasks_done)
    clips = scenario.validation[scenario.validation.labels < current.stop]
    if not len(clips):
        return {}
    logits = state.network.head.corrected(state.embedder.features(clips))[:, : current.stop].cpu()
    right, is_new = logits.argmax(1).numpy() == clips.labels, clips.labels >= current.start
    parts = {"val/accuracy": right, "val/accuracy_new": right[is_new], "val/accuracy_old": right[~is_new]}
    accuracies = {name: 100 * float(np.mean(part)) for name, part in parts.items() if len(part)}
    return {"val/loss": float(F.cross_entropy(logits, torch.from_numpy(clips.labels)))} | accuracies
