"""One benchmark run: learn each task, evaluate, checkpoint."""

import shutil
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from vidcl import distributed, model_folder
from vidcl.benchmark import run_folder
from vidcl.benchmark.history import History
from vidcl.benchmark.signals import deferred_signals
from vidcl.benchmark.tasks import Scenario, build_scenario
from vidcl.config import Config
from vidcl.data.store import Store
from vidcl.errors import Stopped, import_extra
from vidcl.files import sole_writer, write_json
from vidcl.learner.core import TaskLearner
from vidcl.learner.saving import read_state, write_state
from vidcl.learner.training import Training
from vidcl.methods import METHODS, resolve
from vidcl.progress import say


def open_store(config: Config) -> Store:
    root = Path(config.data.root).expanduser()
    if kind := config.data.generate:
        from vidcl.data.generated import ensure_store

        distributed.on_first_rank(lambda: ensure_store(kind, root))
    return Store(root)


def run(config: Config) -> tuple[Path, dict[str, Any]]:
    """Run a benchmark, or resume it, or just return its results if it has finished."""
    config = resolve(config)
    with distributed.joined(), ExitStack() as stack:
        store = open_store(config)
        scenario = build_scenario(store, config.data, METHODS[config.method].all_at_once)
        chosen = config.output and Path(config.output).expanduser()
        folder = chosen or run_folder.default_folder(config, store.fingerprint)
        # A run that is refused must not claim its folder, or the corrected command could not use it.
        learner = None if (folder / run_folder.IDENTITY).is_file() else _new_learner(config, scenario)

        def claim() -> dict[str, Any] | None:
            stack.enter_context(sole_writer(folder))
            return run_folder.claim(folder, config, store.fingerprint)

        results = distributed.on_first_rank(claim)
        if results is None:
            results = _Run(config, scenario, folder, learner, stack).finish()
        else:
            _tell(f"{folder} has finished already.")
        distributed.on_first_rank(lambda: _tidy(folder))
        return folder, results


def _new_learner(config: Config, scenario: Scenario) -> TaskLearner:
    if config.train.tensorboard:
        import_extra("torch.utils.tensorboard", "tensorboard")
    learner = TaskLearner(config)
    if config.model.head == "fixed":
        learner.grow_head(len(scenario.classes))
    learner.check(scenario.train)
    return learner


def _tell(message: str) -> None:
    if distributed.rank() == 0:
        say(message)


def _tidy(folder: Path) -> None:
    for name in ("checkpoint", "scratch"):
        shutil.rmtree(folder / name, ignore_errors=True)


class _Run:
    def __init__(
        self, config: Config, scenario: Scenario, folder: Path, learner: TaskLearner | None, stack: ExitStack
    ) -> None:
        self.config, self.scenario, self.folder = config, scenario, folder
        self.history, checkpoint = History(), folder / "checkpoint"
        if model_folder.is_model(checkpoint):
            record = model_folder.read_manifest(checkpoint)["current"]
            self.learner, self.history = TaskLearner(config, load_weights=False), History(**record["history"])
            read_state(self.learner, checkpoint, record)
            self.learner.check(scenario.train)
            _tell(f"Resuming after {self.learner.tasks_done} of {len(scenario.sizes)} tasks.")
        else:
            self.learner = learner or _new_learner(config, scenario)
        self.learner.use_scratch(folder / "scratch")
        self._signal = stack.enter_context(deferred_signals())
        self._board = None
        if config.train.tensorboard and distributed.rank() == 0:
            writer = import_extra("torch.utils.tensorboard", "tensorboard").SummaryWriter
            self._board = stack.enter_context(writer(str(folder / "tensorboard")))
        self._test_features: list[torch.Tensor] = []
        self._clock = self._saved = time.monotonic()

    def finish(self) -> dict[str, Any]:
        learner, scenario = self.learner, self.scenario
        _tell(
            f"{self.folder}: {len(scenario.classes)} classes in {len(scenario.sizes)} tasks, "
            f"{len(scenario.train)} training clips, on {learner.device} in {learner.precision}."
        )
        steps = self._expected_work()
        done = sum(steps[: learner.tasks_done]) + int((learner.paused or {}).get("done", 0))
        with learner.tracking_work(sum(steps), done) as advance:
            for task in range(learner.tasks_done, len(scenario.sizes)):
                self._learn(task, sum(steps[:task]), advance)
                self._evaluate(task)
                if task + 1 < len(scenario.sizes):
                    self._checkpoint()
                    self._stop_if(distributed.highest(self._signal()))
        return distributed.on_first_rank(self._write_results)

    def _expected_work(self) -> list[int]:
        learner, scenario, work, earlier = self.learner, self.scenario, [], 0
        capacity = self.config.memory.size // learner.memory.budget.costs(scenario.train[:1])[0]
        for task in range(len(scenario.sizes)):
            clips = len(scenario.train_clips(task))
            # A frozen method's work is encoding, of which the test clips are a part.
            tested = 0 if learner.method.trains else len(scenario.test_clips(task))
            work.append(learner.work_of(clips, min(capacity, earlier)) + tested)
            earlier += clips
        return work

    def _learn(self, task: int, steps_before: int, advance: Callable[[int], None]) -> None:
        def on_step(training: Training, clips: int) -> None:
            advance(1)
            self.history.train_clips += clips
            epoch_ended = training.done % training.planner.per_epoch == 0
            if epoch_ended and (loss := training.recent_loss()) is not None and self._board:
                self._board.add_scalar("train/loss", loss, steps_before + training.done)
            self.history.train_seconds += training.take_seconds()
            due = time.monotonic() - self._saved >= self.config.train.checkpoint_seconds
            # One number, so that all ranks agree: a signal's, or 1 for a checkpoint that is due.
            if reason := distributed.highest(self._signal() or int(due)):
                training.recent_loss()
                self._checkpoint()
                self._stop_if(reason if reason > 1 else 0)
                training.take_seconds()

        clips, started = self.scenario.train_clips(task), time.monotonic()
        self.learner.learn_task(clips, self.scenario.names_of(task), on_step)
        if not self.learner.method.trains:
            self.history.train_clips += len(clips)
            self.history.train_seconds += time.monotonic() - started

    def _evaluate(self, task: int) -> None:
        learner = self.learner
        if learner.method.trains:  # the network has changed; a frozen one encodes each clip once
            self._test_features.clear()
        for earlier in range(len(self._test_features), task + 1):
            self._test_features.append(learner.embedder.features(self.scenario.test_clips(earlier)))
        self.history.evaluate(learner, self.scenario, torch.cat(self._test_features))
        accuracies = {name: scores["final_accuracy"] for name, scores in self.history.scores(self.scenario).items()}
        listed = ", ".join(f"{accuracy:.1f}% ({name})" for name, accuracy in accuracies.items())
        _tell(f"Task {task + 1}/{len(self.scenario.sizes)}: {listed} on {len(learner.classes)} classes")
        if self._board:
            for name, accuracy in accuracies.items():
                self._board.add_scalar(f"accuracy/{name}", accuracy, task + 1)

    def _count_time(self) -> None:
        now = time.monotonic()
        self.history.seconds, self._clock = self.history.seconds + now - self._clock, now

    def _save(self, name: str, extra: dict[str, Any]) -> None:
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        model_folder.commit(folder, write_state(self.learner, folder) | extra, previous=None)

    def _checkpoint(self) -> None:
        self._count_time()
        if self.learner.training:
            self.learner.network.share_statistics()
        distributed.on_first_rank(lambda: self._save("checkpoint", {"history": asdict(self.history)}))
        self._saved = time.monotonic()

    def _stop_if(self, signal: int) -> None:
        if signal:
            raise Stopped(signal)

    def _write_results(self) -> dict[str, Any]:
        from vidcl.benchmark.plots import save_plots

        self.learner.attachments.clear()
        self._save("model", {})
        self._count_time()
        results = self.history.results(self.learner, self.scenario)
        save_plots(results, self.folder)
        write_json(self.folder / run_folder.RESULTS, results)  # last: it marks the run as finished
        return results
