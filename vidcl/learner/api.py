"""`vidcl.Learner`: the task learner, working on users' files and model folders."""

import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from vidcl import model_folder
from vidcl.config import Config, load_config
from vidcl.data.manifest import Row
from vidcl.data.sources.own import read_labelled
from vidcl.data.store import Store
from vidcl.errors import InputError
from vidcl.files import json_hash, sole_writer
from vidcl.learner import intake
from vidcl.learner.core import TaskLearner
from vidcl.learner.evaluation import Evaluation, Scored
from vidcl.learner.prediction import Prediction, predict
from vidcl.learner.saving import read_state, saved_config, write_state
from vidcl.methods import resolve
from vidcl.models.calibration import calibrate
from vidcl.progress import tracking, with_causes

DEFAULT_RECIPE = "learn"
TRAINING_FRAMES = 32
Where = str | Path


@dataclass
class Update:
    """What `learn` did. Accuracies are per cent, as a mean over classes."""

    clips: int = 0
    new_classes: list[str] = field(default_factory=list)
    extended_classes: list[str] = field(default_factory=list)
    repeated: int = 0
    skipped: dict[str, str] = field(default_factory=dict)  # name -> cause
    notes: dict[str, int] = field(default_factory=dict)
    old_before: float | None = None
    old_after: float | None = None
    new_accuracy: float | None = None
    basis: str = "none"  # the data behind those three
    held_out: Evaluation | None = None  # on the val and test splits that came with the data


def _split(rows: list[Row], *names: str) -> list[Row]:
    return [row for row in rows if row.split in names]


def _mean_recall(recall: Iterable[float | None]) -> float | None:
    known = [value for value in recall if value is not None]
    return 100 * fmean(known) if known else None


class Learner(TaskLearner):
    """A classifier of videos and images that takes new classes at any time (docs/learning.md)."""

    def __init__(
        self,
        config: Where | Config = DEFAULT_RECIPE,
        overrides: Mapping[str, Any] | None = None,
        *,
        saved: bool = False,
    ) -> None:
        """`config` is a YAML file or a bundled name; `overrides` has dotted keys. `saved` is for `load`."""
        settings = config if isinstance(config, Config) else load_config(config, overrides or {})
        super().__init__(settings if saved else resolve(settings), load_weights=not saved)
        self._versions: set[str] = set()  # the saved states that this one continues

    @classmethod
    def load(cls, folder: Where, overrides: Mapping[str, Any] | None = None) -> "Learner":
        """`overrides` may change the `train` settings and `memory.size`, for the updates to come."""
        record = model_folder.read_manifest(Path(folder))["current"]
        learner = cls(saved_config(Path(folder), record, overrides or {}), saved=True)
        read_state(learner, Path(folder), record)
        learner.own_memory()
        learner._versions.add(json_hash(record))
        return learner

    def save(self, folder: Where) -> None:
        """Write a new model folder, or update the one that this learner came from."""
        self._check_whole()
        folder = Path(folder)
        model_folder.check_writable(folder)
        with sole_writer(folder):
            before = model_folder.read_manifest(folder)["current"] if model_folder.is_model(folder) else None
            if before and json_hash(before) not in self._versions:
                raise InputError(f"{folder} holds another model, or has changed since it was loaded. Save elsewhere.")
            record = write_state(self, folder)
            if record != before:
                model_folder.commit(folder, record, before)
            self._versions.add(json_hash(record))

    @staticmethod
    def undo(folder: Where) -> None:
        """Take a model folder back to what it was before its last update."""
        model_folder.undo(Path(folder))

    def learn(self, data: Where, frame_folders: bool | None = None) -> Update:
        """Learn from class folders or a CSV file. Val and test splits in it are evaluated, not learnt."""
        self._check_whole()
        manifest = read_labelled(Path(data), self.classes, frame_folders)
        training = _split(manifest.rows, "", "train")
        if not any(row.found for row in training):
            raise InputError(f"None of the training clips of {data} was found.")
        sifted = intake.sift(training, self._learnt_labels())
        update = Update(repeated=len(sifted.repeated), notes=dict(+manifest.notes))
        update.skipped = {name: f"the same clip is labelled '{label}'" for name, label in sifted.contradicting.items()}
        frames = max(self.config.model.segments, TRAINING_FRAMES if self.method.trains else 1)
        with self._decoded(sifted.fresh, frames) as decoded:
            update.skipped |= decoded.skipped
            if len(decoded.clips):
                self._learn(decoded, update)
            elif decoded.skipped and not update.repeated:
                raise InputError(with_causes(f"No training clip of {data} could be read.", decoded.skipped))
        held_out = _split(manifest.rows, "val", "test")
        if held_out and self.classes:
            scored = self._score(held_out)
            update.skipped |= scored.skipped
            if len(scored.labels):
                update.held_out = scored.evaluation(self.classes)
            elif left_out := len(held_out) - len(scored.skipped):
                update.notes["val and test clips not evaluated, being learnt already or of other classes"] = left_out
        return update

    def _learn(self, decoded: intake.Decoded, update: Update) -> None:
        clips, old, before = decoded.clips, len(self.classes), self.fit.recall
        self.check(clips)
        with self.tracking_work(self.work_of(len(clips), len(self.memory.clips))) as advance:
            self.learn_task(clips, decoded.new_classes, lambda training, clips: advance(1))
        update.clips, update.new_classes = len(clips), decoded.new_classes
        update.extended_classes = [self.classes[label] for label in np.unique(clips.labels) if label < old]
        update.old_before, update.old_after = _mean_recall(before), _mean_recall(self.fit.recall[:old])
        update.new_accuracy, update.basis = _mean_recall(self.fit.recall[old:]), self.fit.basis

    def predict(
        self,
        paths: Where | Iterable[Where],
        top_k: int = 5,
        window: float | None = None,
        frame_folders: bool | None = None,
    ) -> list[Prediction]:
        """A prediction for each file, in folders too; with `window`, one for each so many seconds."""
        return list(self.predictions(paths, top_k, window, frame_folders))

    def predictions(
        self,
        paths: Where | Iterable[Where],
        top_k: int = 5,
        window: float | None = None,
        frame_folders: bool | None = None,
    ) -> Iterator[Prediction]:
        """As `predict`, one at a time."""
        return predict(self, map(Path, [paths] if isinstance(paths, Where) else paths), top_k, window, frame_folders)

    def evaluate(self, data: Where, frame_folders: bool | None = None) -> Evaluation:
        """Accuracy on class folders or a CSV file: on its test split, else its val split, else all of it."""
        manifest = read_labelled(Path(data), self.classes, frame_folders)
        rows = manifest.rows
        scored = self._score_some(_split(rows, "test") or _split(rows, "val") or rows, data)
        return scored.evaluation(self.classes, +manifest.notes)

    def calibrate(self, data: Where, frame_folders: bool | None = None) -> Evaluation:
        """Fit the scores' temperature and the unknown threshold to held-out data, or to its val split."""
        manifest = read_labelled(Path(data), self.classes, frame_folders)
        rows = manifest.rows
        if _split(rows, "test") and not _split(rows, "val"):
            raise InputError(
                f"{data} has a test split and no val split. Calibrating on test clips would flatter later results "
                "on them. Add a val split, or give only the clips to calibrate on."
            )
        scored = self._score_some(_split(rows, "val") or rows, data)
        basis = f"{len(scored.labels)} held-out clips"
        self.fit.calibration = calibrate(scored.scores, torch.from_numpy(scored.labels), basis)
        return scored.evaluation(self.classes, +manifest.notes)

    def _score_some(self, rows: list[Row], data: Where) -> Scored:
        scored = self._score(rows)
        if not len(scored.labels):
            problem = f"{data} has no readable clip that is of a class of this model and new to it."
            raise InputError(with_causes(problem, scored.skipped))
        return scored

    def _score(self, rows: list[Row]) -> Scored:
        others = dict(Counter(row.label for row in rows if row.label not in self.classes))
        rows = [row for row in rows if row.label not in others]
        fresh = intake.unlearnt(rows, self._learnt_labels())
        with (
            self._decoded(fresh, self.config.model.segments) as decoded,
            tracking("Evaluating", len(decoded.clips)) as advance,
            self.embedder.reporting(advance),
        ):
            scores = self.scores(decoded.clips).cpu()
        return Scored(scores, decoded.clips.labels, len(rows) - len(fresh), others, decoded.skipped)

    def export(self, path: Where) -> float:
        """Write a .onnx or .pt2 file. Returns how far its probabilities are from this model's, at most."""
        from vidcl.learner.exporting import export

        return export(self, Path(path))

    def _learnt_labels(self) -> dict[int, str]:
        return {digest: self.classes[label] for digest, label in self.learnt.tolist()}

    def _check_whole(self) -> None:
        if self.mid_task:
            raise InputError("This learner was stopped in the middle of a task. Load the saved model again.")

    @contextmanager
    def _decoded(self, rows: list[Row], frames: int) -> Iterator[intake.Decoded]:
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as folder:
            decoded = intake.decode(rows, self.classes, intake.decoding_for(self.config.model, frames), Path(folder))
            yield decoded
            for source in decoded.clips.sources:
                assert isinstance(source, Store)
                source.close()
