"""`vidcl.Learner`."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from vidcl import model_folder
from vidcl.api.evaluation import Evaluation, Scored, score
from vidcl.api.intake import of_splits
from vidcl.api.prediction import Prediction, predict
from vidcl.api.updating import Update, updated
from vidcl.config import Config, load_config
from vidcl.config.loading import overridden
from vidcl.data.manifest import Manifest, Row
from vidcl.data.sources.own import read_labelled
from vidcl.engine.saving import read_state, saved_config, write_state
from vidcl.engine.state import State
from vidcl.errors import InputError
from vidcl.files import json_hash, sole_writer
from vidcl.methods import refuse_unused, resolve
from vidcl.progress import with_causes
from vidcl.readouts.calibration import calibrate

DEFAULT_RECIPE = "learn"
Where = str | Path


class Learner:
    """A classifier of videos and images that takes new classes at any time (docs/learning.md).

    An update that fails leaves it as it was. Any number of threads may predict, also while one of them learns.
    """

    def __init__(self, config: Where | Config = DEFAULT_RECIPE, overrides: Mapping[str, Any] | None = None) -> None:
        """Make a model that has learnt nothing yet.

        Args:
            config: the recipe, as a YAML file, a bundled name or a Config.
            overrides: changes to it, by dotted key, such as `{"memory.size": 500}`.
        """
        changes = overrides or {}
        settings = resolve(overridden(config, changes) if isinstance(config, Config) else load_config(config, changes))
        refuse_unused(settings)
        self.state = State(settings)
        self._versions: set[str] = set()  # the saved states that this one continues

    @classmethod
    def load(cls, folder: Where, overrides: Mapping[str, Any] | None = None) -> "Learner":
        """Open a model folder. `overrides` may change `false_alarms`, and how the updates to come are learnt."""
        folder = Path(folder)
        record = model_folder.read_manifest(folder)["current"]
        learner = cls.__new__(cls)
        learner.state = read_state(saved_config(folder, record, overrides or {}), folder, record)
        learner.state.memory.detach()
        learner._versions = {json_hash(record)}
        return learner

    @property
    def config(self) -> Config:
        return self.state.config

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order in which they were learnt."""
        return list(self.state.classes)

    def save(self, folder: Where) -> None:
        """Write a new model folder, or update the one that this learner came from."""
        folder, state = Path(folder), self._between_tasks()
        model_folder.check_writable(folder)
        with sole_writer(folder):
            saved = model_folder.read_manifest(folder) if model_folder.is_model(folder) else {}
            before = saved.get("current")
            if before and json_hash(before) not in self._versions:
                raise InputError(f"{folder} holds another model, or has changed since it was loaded. Save elsewhere.")
            record = write_state(state, folder)
            if record != before:
                # A new calibration is no update, so it must not take the place of the one that can be undone.
                same_update = before and before["tasks_done"] == record["tasks_done"] and saved["previous"]
                model_folder.commit(folder, record, saved["previous"] if same_update else before)
            self._versions.add(json_hash(record))

    @staticmethod
    def undo(folder: Where) -> None:
        """Take a model folder back to what it was before its last update."""
        model_folder.undo(Path(folder))

    def learn(
        self, data: Where | None = None, frame_folders: bool | None = None, names: str | Iterable[str] = ()
    ) -> Update:
        """Learn new classes, or more clips of known ones.

        Args:
            data: class folders or a table of files. Val and test splits in it are evaluated, not learnt.
            frame_folders: whether subfolders of numbered images are clips. By default their look decides.
            names: classes to learn from their names alone, such as "juggling balls".
        """
        state, names = self._between_tasks(), [names] if isinstance(names, str) else list(names)
        if data is None and not names:
            raise InputError("There is nothing to learn. Give data, or the name of a class.")
        nothing = Manifest("names", "none", [], [])
        manifest = nothing if data is None else read_labelled(Path(data), state.classes, frame_folders)
        self.state, update = updated(state, manifest, names)
        return update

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
        files = map(Path, [paths] if isinstance(paths, Where) else paths)
        return predict(self.state, files, top_k, window, frame_folders)

    def evaluate(self, data: Where, frame_folders: bool | None = None) -> Evaluation:
        """Measure on labelled files: on their test split, else their val split, else all of them.

        Clips of classes that the model lacks show how many unknown clips it misses.
        """
        state = self.state
        manifest = read_labelled(Path(data), state.classes, frame_folders)
        rows = of_splits(manifest.rows, "test") or of_splits(manifest.rows, "val") or manifest.rows
        return _score_some(state, rows, data).evaluation(state, +manifest.notes)

    def calibrate(self, data: Where, frame_folders: bool | None = None) -> Evaluation:
        """Fit the scores' temperature and the flag for unknown clips to held-out data, or to its val split."""
        state = self.state
        manifest = read_labelled(Path(data), state.classes, frame_folders)
        if of_splits(manifest.rows, "test") and not of_splits(manifest.rows, "val"):
            raise InputError(
                f"{data} has a test split and no val split. Calibrating on test clips would flatter later results "
                "on them. Add a val split, or give only the clips to calibrate on."
            )
        scored = _score_some(state, of_splits(manifest.rows, "val") or manifest.rows, data, calibrating=True)
        calibration = calibrate(scored.known, scored.labels, f"{len(scored.labels)} held-out clips", scored.unknown)
        calibration = replace(calibration, without_clips=state.judgement.calibration.without_clips)
        state.judgement = replace(state.judgement, calibration=calibration)
        return scored.evaluation(state, +manifest.notes)

    def export(self, path: Where) -> float:
        """Write a .onnx or .pt2 file. Returns how far its probabilities are from this model's, at most."""
        from vidcl.api.exporting import export

        return export(self.state, Path(path))

    def _between_tasks(self) -> State:
        if self.state.paused is not None:
            raise InputError("This is a run's checkpoint from the middle of a task. Resume the run with `vidcl train`.")
        return self.state


def _score_some(state: State, rows: list[Row], data: Where, calibrating: bool = False) -> Scored:
    scored = score(state, rows, calibrating)
    if not len(scored.labels):
        problem = f"{data} has no readable clip that is of a class of this model and new to it."
        raise InputError(with_causes(problem, scored.skipped))
    return scored
