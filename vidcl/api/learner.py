"""`vidcl.Learner`."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from vidcl import model_folder
from vidcl.api import editing, given, intake
from vidcl.api.auditing import Finding, audit
from vidcl.api.editing import Edit
from vidcl.api.evaluation import Evaluation, Scored, score
from vidcl.api.evaluation_page import check_page_path, write_page
from vidcl.api.events.background import with_background
from vidcl.api.events.detection import Detector, Event
from vidcl.api.events.evaluation import EventScores, evaluate_events
from vidcl.api.events.settings import Detecting
from vidcl.api.given import Clip, Data, Where
from vidcl.api.intake import decoding_for, of_splits
from vidcl.api.matching import ClipSpec
from vidcl.api.prediction import Embeddings, Prediction, embed, predict
from vidcl.api.staging import discard_staged
from vidcl.api.suggesting import Suggestion, suggest
from vidcl.api.updating import Update, updated
from vidcl.api.upgrading import Upgrade, new_recipe, upgraded
from vidcl.config import Config, load_config
from vidcl.config.loading import overridden
from vidcl.data.manifest import Row
from vidcl.data.origins import LearntClip, clip_id
from vidcl.engine.ledger import Step
from vidcl.engine.saving import read_state, saved_config, write_state
from vidcl.engine.state import State
from vidcl.errors import InputError, import_extra
from vidcl.features.cache import DiskCache
from vidcl.files import json_hash, sole_writer
from vidcl.methods import refuse_unused, resolve
from vidcl.progress import say, with_causes
from vidcl.readouts.calibration import calibrate

DEFAULT_RECIPE = "learn"


class Learner:
    """A classifier of videos and images that takes new classes at any time (docs/learning.md).

    A change that fails leaves it as it was, and none reaches a folder until `save`. Any number of threads may predict,
    also while one of them changes it.
    """

    def __init__(self, config: Where | Config = DEFAULT_RECIPE, overrides: Mapping[str, Any] | None = None) -> None:
        """Make a model that has learnt nothing yet.

        Args:
            config: the recipe, as a YAML file, a bundled name or a Config.
            overrides: changes to it, by dotted key, such as `{"memory.size": 500}`.
        """
        settings = resolve(_recipe(config, overrides or {}))
        refuse_unused(settings)
        self._begin(State(settings), overrides or {})

    def _begin(self, state: State, overrides: Mapping[str, Any]) -> None:
        if state.method.terms and "memory.pictures" in overrides:
            raise InputError("memory.pictures is for closed-form models. One that trains keeps its replay memory.")
        self.state = state
        self._versions: set[str] = set()  # the saved states that this one continues
        self._changing = threading.RLock()

    @classmethod
    def load(
        cls, folder: Where, overrides: Mapping[str, Any] | None = None, like: "Learner | None" = None
    ) -> "Learner":
        """Open a model folder.

        Args:
            folder: the model.
            overrides: may change `false_alarms`, and how the updates to come are learnt.
            like: a loaded model, such as an earlier version of this one. If it has the same encoder, the two share it.
        """
        folder = Path(folder)
        record = model_folder.read_manifest(folder)["current"]
        learner = cls.__new__(cls)
        config = saved_config(folder, record, overrides or {})
        learner._begin(read_state(config, folder, record, like.state if like else None), overrides or {})
        learner.state.memory.detach()
        learner._versions = {json_hash(record)}
        return learner

    @property
    def config(self) -> Config:
        """Every setting of the model's recipe."""
        return self.state.config

    @property
    def classes(self) -> list[str]:
        """The names of the classes, in the order in which they were learnt."""
        return list(self.state.classes)

    @property
    def steps(self) -> list[Step]:
        """The changes that led to this model, the earliest first, each with the held-out accuracy after it."""
        return list(self.state.ledger.steps)

    def clips(self) -> list[LearntClip]:
        """The clips that it has learnt, and then those that it was given without labels."""
        state = self.state
        return state.ledger.clips() + state.unlabelled.clips()

    def frames(self, clip: LearntClip | str) -> np.ndarray | None:
        """The pictures that it holds of a clip, or of the clip with this id, as uint8 RGB [T, H, W, 3]; or None."""
        stored, wanted = self.state.stored_clips, clip if isinstance(clip, str) else clip.id
        ids = list(map(clip_id, stored.column("digest").tolist()))
        return stored.decode(ids.index(wanted)) if wanted in ids else None

    def save(self, folder: Where) -> None:
        """Write a new model folder, or update the one that this learner came from."""
        folder, state = Path(folder), self._between_tasks()
        model_folder.check_writable(folder)
        with sole_writer(folder):
            saved = model_folder.read_manifest(folder) if model_folder.is_model(folder) else {}
            before, history = saved.get("current"), saved.get("history", [])
            if before and json_hash(before) not in self._versions:
                raise InputError(f"{folder} holds another model, or has changed since it was loaded. Save elsewhere.")
            record = write_state(state, folder)
            if record != before:
                # A new calibration is no step of its own, so undoing goes past it.
                is_step = before and not (history and before.get("steps", []) == record["steps"])
                model_folder.commit(folder, record, [before, *history] if before and is_step else history)
            self._versions.add(json_hash(record))

    def share(self, folder: Where) -> None:
        """Write a copy for others into a new folder. It has no pictures, no names of files, and no history."""
        if model_folder.is_model(Path(folder)):
            raise InputError(f"{folder} holds a model already. Choose a new folder for the copy.")
        copy = Learner.__new__(Learner)
        copy._begin(editing.anonymous(self._between_tasks()), {})
        copy.save(folder)

    @staticmethod
    def undo(folder: Where, steps: int = 1) -> None:
        """Take a model folder back by so many of its saved changes."""
        model_folder.undo(Path(folder), steps)

    @staticmethod
    def serve(folder: Where, host: str = "127.0.0.1", port: int = 8000, pool: Where | None = None) -> None:
        """Serve a model folder over HTTP until Ctrl-C. `vidcl.serve.Server` has more options (docs/serving.md)."""
        with import_extra("vidcl.serve", "serve").Server(folder, host, port, pool) as server:
            say(f"Serving {folder} at {server.url}. Its token is in {server.token.file or 'VIDCL_TOKEN'}.")
            server.run()

    def learn(
        self,
        data: Data | None = None,
        frame_folders: bool | None = None,
        names: str | Iterable[str] = (),
        relabel: bool = False,
        unlabelled: Where | Iterable[Where] = (),
        background: bool = False,
    ) -> Update:
        """Learn new classes, or more clips of known ones.

        Args:
            data: class folders or a list of files, whose val and test splits are evaluated and not learnt. Or (clip,
                label) or (clip, label, group) pairs, or a PyTorch Dataset of them, with clips as `predict` takes them.
            frame_folders: whether subfolders of numbered images are clips. By default their look decides.
            names: classes to learn from their names alone, such as "juggling balls".
            relabel: let a clip that the model has under another label take the one in `data`.
            unlabelled: files or folders of clips without labels, to learn from too.
            background: learn what lies between a list's segments as the class `background`, which is no event.
        """
        names, pool = _several(names), intake.unlabelled_rows(_several(unlabelled), frame_folders)
        if data is None and not names and not pool:
            raise InputError("There is nothing to learn. Give data, or the name of a class.")
        with self._changing:
            state = self._between_tasks()
            with given.labelled(state, data, decoding_for(state, learning=True), frame_folders) as manifest:
                manifest = with_background(manifest, state.classes) if background else manifest
                self.state, update = updated(state, manifest, names, relabel, pool)
            if state.fixtures.scratch.is_temporary:  # in a model's folder it is kept until the model is saved
                discard_staged(state)
        return update

    def rename(self, old: str, new: str) -> Edit:
        """Give a class another name. If there is a class of that name, the two are merged."""
        with self._changing:
            self.state, edit = editing.renamed(self._between_tasks(), old, new)
        return edit

    def relabel(self, clips: ClipSpec | Iterable[ClipSpec], label: str) -> Edit:
        """Move clips to another class, without needing their files. `clips` are named as for `forget`."""
        with self._changing:
            self.state, edit = editing.relabelled(self._between_tasks(), _several(clips), label)
        return edit

    def forget(
        self,
        classes: str | Iterable[str] = (),
        clips: ClipSpec | Iterable[ClipSpec] = (),
        pictures: bool = False,
        history: bool = False,
        dry_run: bool = False,
    ) -> Edit:
        """Remove classes or clips for good. They leave the feature cache now, and the folder at the next `save`.

        That save also erases the folder's history, so nothing up to here can be undone.

        Args:
            classes: classes to remove with all their clips.
            clips: files, folders, groups, names, ids, or patterns such as `*/customer-7/*`.
            pictures: remove all pictures, and keep none from now on.
            history: erase the history even if nothing else is to be forgotten.
            dry_run: change nothing, and only return what would go.
        """
        classes, clips = _several(classes), _several(clips)
        if not (classes or clips or pictures or history):
            raise InputError("There is nothing to forget. Name a class or some clips.")
        with self._changing:
            before = self._between_tasks()
            plan = editing.plan_forgetting(before, classes, clips)
            state, edit = editing.forgotten(before, plan, pictures)
            if not dry_run:
                DiskCache.from_environment().erase(plan.digests)
                discard_staged(state)
                state.fixtures.feed.let_go()
                self.state = state
        return edit

    def upgrade(
        self,
        config: Where | Config | None = None,
        overrides: Mapping[str, Any] | None = None,
        data: Data | None = None,
        partial: bool = False,
    ) -> Upgrade:
        """Rebuild the model from the pictures that it holds, on another encoder or recipe.

        Args:
            config: the new recipe. By default it is the model's own, which retrains a trained model from its memory.
            overrides: changes to that recipe, by dotted key.
            data: labelled clips to compare the two models on, as for `evaluate`.
            partial: go on even if clips would be left behind only because they were learnt without pictures.
        """
        changes = overrides or {}
        with self._changing:
            before = self._between_tasks()
            recipe = new_recipe(before.config, None if config is None else _recipe(config, changes), changes)
            held_out = None if data is None else _evaluate(before, data, None)
            state, upgrade = upgraded(before, recipe, partial)
            if data is not None:
                upgrade.held_out_before, upgrade.held_out_after = held_out, _evaluate(state, data, None)
            self.state = state
        return upgrade

    def predict(
        self,
        paths: Clip | Iterable[Clip],
        top_k: int = 5,
        window: float | None = None,
        frame_folders: bool | None = None,
        nearest: int = 0,
    ) -> list[Prediction]:
        """A prediction for each clip.

        Args:
            paths: a clip, or a list or a batch of clips. A clip is the path or the bytes of a file; or RGB pixels, as a
                tensor, an array or a PIL image. A folder stands for the clips in it.
            top_k: how many classes each prediction ranks.
            window: predict for each so many seconds of a file, instead of for the whole of it.
            frame_folders: whether folders of numbered images are clips. By default their look decides.
            nearest: how many of the most alike stored clips each prediction names.
        """
        return list(self.predictions(paths, top_k, window, frame_folders, nearest))

    def predictions(
        self,
        paths: Clip | Iterable[Clip],
        top_k: int = 5,
        window: float | None = None,
        frame_folders: bool | None = None,
        nearest: int = 0,
    ) -> Iterator[Prediction]:
        """As `predict`, one at a time."""
        return predict(self.state, given.each_clip(paths), top_k, window, frame_folders, nearest)

    def detect(
        self,
        source: Where,
        window: float = Detecting.window,
        min_length: float = Detecting.min_length,
        threshold: float = Detecting.threshold,
        live: bool | None = None,
    ) -> Iterator[Event]:
        """The events in a long video or a stream, each soon after it has ended (docs/detecting.md).

        Args:
            source: a video file, a pipe, a camera such as /dev/video0, an RTSP or HTTP address, or "-" for standard
                input. Only a string can be one of the last two.
            window: the seconds that the model sees at a time. About the length of the clips that it learnt is best.
            min_length: the seconds of the shortest event.
            threshold: how likely it must be that one of the classes is occurring, from 0 to 1.
            live: whether a stream may lose frames to keep up, and is connected to again. By default its pace decides.
        """
        return Detector(self.state, Detecting(window, min_length, threshold)).events(source, live)

    def evaluate_events(
        self,
        segments: Where,
        window: float = Detecting.window,
        min_length: float = Detecting.min_length,
        threshold: float = Detecting.threshold,
    ) -> EventScores:
        """Score what `detect` finds against a list of segments, which must mark every event in its videos."""
        return evaluate_events(self.state, Path(segments), Detecting(window, min_length, threshold))

    def embed(self, paths: Clip | Iterable[Clip], frame_folders: bool | None = None) -> Embeddings:
        """The names and the feature vectors of clips, given as for `predict`. The model need not have learnt yet."""
        return embed(self.state, given.each_clip(paths), frame_folders)

    def evaluate(self, data: Data, frame_folders: bool | None = None, page: Where | None = None) -> Evaluation:
        """Measure on labelled data, given as for `learn`: on its test split, else its val split, else all of it.

        Clips of classes that the model lacks show how many unknown clips it misses.

        Args:
            data: labelled clips, as for `learn`.
            frame_folders: whether subfolders of numbered images are clips. By default their look decides.
            page: an HTML file to write, with pictures of the wrong clips.
        """
        if page is not None:
            check_page_path(Path(page))
        evaluation = _evaluate(self.state, data, frame_folders)
        if page is not None:
            write_page(evaluation, Path(page))
        return evaluation

    def audit(self, count: int | None = None) -> list[Finding]:
        """The learnt clips, those whose labels are likeliest to be wrong first (docs/labels.md).

        Args:
            count: how many to return. By default, all that the model's memory holds.
        """
        return audit(self._between_tasks(), count)

    def suggest(
        self, pool: Where | Iterable[Where], count: int = 20, frame_folders: bool | None = None
    ) -> list[Suggestion]:
        """The unlabelled clips whose labels would teach it most, the most useful first (docs/labels.md).

        Args:
            pool: files or folders of clips. Learnt clips and repeats are left out; unreadable ones are named on stderr.
            count: how many to return, at most.
            frame_folders: whether folders of numbered images are clips. By default their look decides.
        """
        return suggest(self.state, intake.unlabelled_rows(_several(pool), frame_folders), count)

    def calibrate(self, data: Data, frame_folders: bool | None = None) -> Evaluation:
        """Fit the scores' temperature and the flag for unknown clips to held-out data, or to its val split."""
        with self._changing, given.labelled(state := self.state, data, decoding_for(state), frame_folders) as manifest:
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


def _recipe(config: Where | Config, overrides: Mapping[str, Any]) -> Config:
    return overridden(config, overrides) if isinstance(config, Config) else load_config(os.fspath(config), overrides)


def _several(one_or_more: Any) -> list[Any]:
    return [one_or_more] if isinstance(one_or_more, str | os.PathLike | LearntClip) else list(one_or_more)


def _evaluate(state: State, data: Data, frame_folders: bool | None) -> Evaluation:
    with given.labelled(state, data, decoding_for(state), frame_folders) as manifest:
        rows = of_splits(manifest.rows, "test") or of_splits(manifest.rows, "val") or manifest.rows
        return _score_some(state, rows, data).evaluation(state, +manifest.notes)


def _score_some(state: State, rows: list[Row], data: Data, calibrating: bool = False) -> Scored:
    scored = score(state, rows, calibrating)
    if not len(scored.labels):
        name = data if isinstance(data, str | os.PathLike) else "The data"
        problem = f"{name} has no readable clip that is of a class of this model and new to it."
        raise InputError(with_causes(problem, scored.skipped))
    return scored
