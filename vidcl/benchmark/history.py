"""Evaluation after each task, and the results that follow from it."""

import platform
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from vidcl import __version__, distributed
from vidcl.benchmark.metrics import score
from vidcl.benchmark.run_folder import FORMAT, VERSION
from vidcl.benchmark.tasks import Scenario
from vidcl.engine.state import State
from vidcl.models.backbones import pretraining_data
from vidcl.readouts.base import class_sums


@dataclass
class History:
    """What a run has measured so far. It is saved with each checkpoint, as JSON."""

    correct: dict[str, list[list[int]]] = field(default_factory=dict)  # readout -> task -> class
    confusion: list[list[int]] = field(default_factory=list)  # rows of (true, predicted, count)
    feature_drift: list[float] = field(default_factory=list)
    memory: list[dict[str, int]] = field(default_factory=list)
    seconds: float = 0.0
    train_seconds: float = 0.0
    train_clips: int = 0
    steps: int = 0
    log_entries: int = 0

    def evaluate(self, state: State, scenario: Scenario, features: torch.Tensor) -> None:
        """`features` are those of the test clips of the classes seen so far."""
        seen, labels = len(state.classes), scenario.test.labels[: len(features)]
        for name, readout in state.readouts.ready.items():
            with torch.no_grad():
                predicted = readout(features).argmax(1).cpu().numpy()
            self.correct.setdefault(name, []).append(np.bincount(labels[predicted == labels], minlength=seen).tolist())
            if name == state.config.readout:
                pairs, counts = np.unique(np.stack([labels, predicted], 1), axis=0, return_counts=True)
                self.confusion = np.column_stack([pairs, counts]).tolist()
        self._measure_drift(state, scenario, features)
        self.memory.append(state.memory.usage())

    def _measure_drift(self, state: State, scenario: Scenario, features: torch.Tensor) -> None:
        """How far each class's mean feature has moved since its task ended, averaged within tasks."""
        labels = torch.from_numpy(scenario.test.labels[: len(features)])
        counts = labels.bincount(minlength=len(state.classes))
        means = class_sums(features, labels, len(counts)) / counts[:, None]
        known = state.attachments.get("class means", means[:0])
        state.attachments["class means"] = first = torch.cat([known, means[len(known) :]])
        distances = (means - first).norm(dim=1).split(scenario.sizes[: state.ledger.tasks_done])
        self.feature_drift = [float(task.nanmean()) for task in distances]

    def scores(self, scenario: Scenario) -> dict[str, dict[str, Any]]:
        totals = self._totals(scenario)
        return {name: score(correct, totals, scenario.sizes) for name, correct in self.correct.items()}

    def _totals(self, scenario: Scenario) -> list[int]:
        return np.bincount(scenario.test.labels, minlength=len(scenario.classes)).tolist()

    def results(self, state: State, scenario: Scenario) -> dict[str, Any]:
        scores, config = self.scores(scenario), state.config
        return {
            "format": FORMAT,
            "version": VERSION,
            "readout": config.readout,
            **scores[config.readout],
            "split": scenario.description["split"],
            "data": scenario.description,
            "pretraining_data": pretraining_data(config.model),
            "memory_bytes": self.memory[-1]["bytes"],
            "memory_clips": self.memory[-1]["clips"],
            "memory_holds_all_clips": len(set(state.memory.clips.names)) == len(scenario.train),
            "seconds": self.seconds,
            "train_clips_per_second": self.train_clips / self.train_seconds,
            "versions": {"vidcl": __version__, "torch": torch.__version__, "python": platform.python_version()},
            "hardware": {
                "device": torch.cuda.get_device_name() if state.device.type == "cuda" else state.device.type,
                "precision": state.fixtures.precision,
                "threads": torch.get_num_threads(),
                "processes": distributed.world_size(),
            },
            "readouts": {name: scores[name] | {"class_correct": self.correct[name]} for name in scores},
            "classes": scenario.classes,
            "task_sizes": scenario.sizes,
            "class_totals": self._totals(scenario),
            "confusion": self.confusion,
            "feature_drift": self.feature_drift,
            "memory_by_task": self.memory,
            "config": config.model_dump(mode="json"),
        }
