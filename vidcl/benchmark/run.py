"""One benchmark run: learn each task, evaluate, checkpoint."""

import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch

from vidcl import distributed, model_folder
from vidcl.benchmark import run_folder
from vidcl.benchmark.history import History
from vidcl.benchmark.loggers import Entry, Logger, PlainFile, chosen_loggers
from vidcl.benchmark.plugins import own_code
from vidcl.benchmark.signals import deferred_signals
from vidcl.benchmark.tasks import Scenario, build_scenario
from vidcl.benchmark.validation import check_validation, validate
from vidcl.config import Config
from vidcl.data.store import Store
from vidcl.engine.learning import check_task, expected_steps, learn_task
from vidcl.engine.saving import read_state, write_state
from vidcl.engine.state import State
from vidcl.engine.training import Training
from vidcl.errors import Stopped
from vidcl.files import sole_writer, write_json
from vidcl.methods import method_of, refuse_unused, resolve
from vidcl.progress import say, tracking

# Between a task's last step and its checkpoint, a signal stops the run at once. It loses at most this much training.
UNSAVED_SECONDS = 20


def open_store(config: Config) -> Store:
    root = Path(config.data.root).expanduser()
    if kind := config.data.generate:
        from vidcl.data.generated import ensure_store

        distributed.on_first_rank(lambda: ensure_store(kind, root))
    return Store(root)


def run(config: Config, plugins: Sequence[Path] = ()) -> tuple[Path, dict[str, Any]]:
    """Run a benchmark, or resume it, or just return its results if it has finished.

    Args:
        config: the settings, as `load_config` gives them.
        plugins: files of your own that have been run, and so belong to the run's identity. The files that define
            the config's terms, selector, readouts and backbone are found without this.

    Returns:
        The run's folder, and the content of its `results.json`.
    """
    config = resolve(config)
    code = own_code(config, plugins)
    chosen_loggers(config)  # refused now, before the run claims a folder
    with distributed.joined(), ExitStack() as stack:
        store = open_store(config)
        scenario = build_scenario(store, config.data, method_of(config).all_at_once, config.seed)
        check_validation(config, scenario)
        chosen = config.output and Path(config.output).expanduser()
        folder = chosen or run_folder.default_folder(config, store.fingerprint, code)
        # A run that is refused must not claim its folder, or the corrected command could not use it.
        state = None
        if not (folder / run_folder.IDENTITY).is_file():
            refuse_unused(config)
            state = _new_state(config, scenario)

        def claim() -> dict[str, Any] | None:
            stack.enter_context(sole_writer(folder))
            return run_folder.claim(folder, config, store.fingerprint, code)

        results = distributed.on_first_rank(claim)
        if results is None:
            results = _Run(config, scenario, folder, state, stack).finish(code)
        else:
            _tell(f"{folder} has finished already.")
        distributed.on_first_rank(lambda: _tidy(folder))
        return folder, results


def _new_state(config: Config, scenario: Scenario) -> State:
    state = State(config)
    if config.model.head == "fixed":
        state.grow_head(len(scenario.classes))
    check_task(state, scenario.train)
    return state


def _tell(message: str) -> None:
    if distributed.rank() == 0:
        say(message)


def _tidy(folder: Path) -> None:
    for name in ("checkpoint", "scratch"):
        shutil.rmtree(folder / name, ignore_errors=True)


class _Run:
    def __init__(self, config: Config, scenario: Scenario, folder: Path, state: State | None, stack: ExitStack) -> None:
        self.config, self.scenario, self.folder = config, scenario, folder
        self.history, checkpoint = History(), folder / "checkpoint"
        if model_folder.is_model(checkpoint):
            record = model_folder.read_manifest(checkpoint)["current"]
            self.state, self.history = read_state(config, checkpoint, record), History(**record["history"])
            check_task(self.state, scenario.train)
            steps = f", and {self._steps_into_task} steps" if self._steps_into_task else ""
            _tell(f"Resuming after {self.state.ledger.tasks_done} of {len(scenario.sizes)} tasks{steps}.")
        else:
            self.state = state or _new_state(config, scenario)
        self.state.fixtures.scratch.use(folder / "scratch")
        # Only a step ends soon enough to wait for: torchrun kills a process 30 seconds after it has asked it to stop.
        self._stepping = False
        self._signal = stack.enter_context(deferred_signals(can_wait=lambda: self._stepping))
        self._loggers: list[Logger] = []
        if distributed.rank() == 0:
            self._loggers.append(PlainFile(folder, config, self.history.log_entries))
            self._loggers += [stack.enter_context(closing(kind(folder, config))) for kind in chosen_loggers(config)]
        self._clock = self._saved = time.monotonic()

    @property
    def _steps_into_task(self) -> int:
        return int(self.state.paused["done"]) if self.state.paused else 0

    def finish(self, code: run_folder.Code) -> dict[str, Any]:
        state, scenario = self.state, self.scenario
        _tell(
            f"{self.folder}: {len(scenario.classes)} classes in {len(scenario.sizes)} tasks, "
            f"{len(scenario.train)} training clips, on {state.device} in {state.fixtures.precision}."
        )
        steps = self._expected_steps()
        done = sum(steps[: state.ledger.tasks_done]) + self._steps_into_task
        self.history.steps = self.history.steps or done  # checkpoints of version 1 have no count
        with tracking("Training", sum(steps), done, visible=any(steps) and distributed.rank() == 0) as advance:
            for task in range(state.ledger.tasks_done, len(scenario.sizes)):
                clips, started = scenario.train_clips(task), time.monotonic()
                learn_task(state, clips, scenario.names_of(task), partial(self._after_step, advance))
                if not steps[task]:  # the rate of a method without steps is that of the whole task
                    self.history.train_clips += len(clips)
                    self.history.train_seconds += time.monotonic() - started
                self._evaluate(task)
                if task + 1 < len(scenario.sizes):
                    self._checkpoint()
                    self._stop_if(distributed.highest(self._signal()))
        return distributed.on_first_rank(lambda: self._write_results(code))

    def _expected_steps(self) -> list[int]:
        scenario, steps, earlier = self.scenario, [], 0
        share = self.state.memory.expected_clips(scenario.train)
        for task in range(len(scenario.sizes)):
            clips = len(scenario.train_clips(task))
            capacity = share * scenario.labels_of(task).start if self.config.memory.is_per_class else share
            steps.append(expected_steps(self.state, task, clips, min(capacity, earlier)))
            earlier += clips
        return steps

    def _after_step(self, advance: Callable[[int], None], training: Training, clips: int) -> None:
        self._stepping = True
        advance(1)
        self.history.train_clips += clips
        self.history.steps += 1
        epoch, step = divmod(training.done, training.planner.per_epoch)
        if step == 0:
            training.recent_loss()
        self.history.train_seconds += training.take_seconds()
        if step == 0:
            self._end_epoch(training, epoch)
        last, interval = training.done == training.planner.total, self.config.train.checkpoint_seconds
        due = time.monotonic() - self._saved >= (min(interval, UNSAVED_SECONDS) if last else interval)
        # One number, so that all ranks agree: a signal's, or 1 for a checkpoint that is due.
        if reason := distributed.highest(self._signal() or int(due)):
            training.recent_loss()
            self._checkpoint()
            self._stop_if(reason if reason > 1 else 0)
            training.take_seconds()
        if last:
            self._stepping = False
            self._stop_if(self._signal())

    def _end_epoch(self, training: Training, epoch: int) -> None:
        values, every = training.epoch_summary(), self.config.train.validate_every
        if every and (epoch % every == 0 or training.done == training.planner.total):
            values |= validate(self.state, self.scenario)
        self._log(training.task.index, epoch, values)
        training.take_seconds()  # this was no training

    def _log(self, task: int, epoch: int | None, values: dict[str, float]) -> None:
        self.history.log_entries += 1
        for logger in self._loggers:
            logger.log(Entry(task + 1, epoch, self.history.steps, dict(values)))

    def _evaluate(self, task: int) -> None:
        state = self.state
        features = [state.embedder.features(self.scenario.test_clips(earlier)) for earlier in range(task + 1)]
        self.history.evaluate(state, self.scenario, torch.cat(features))
        accuracies = {name: scores["final_accuracy"] for name, scores in self.history.scores(self.scenario).items()}
        listed = ", ".join(f"{accuracy:.1f}% ({name})" for name, accuracy in accuracies.items())
        _tell(f"Task {task + 1}/{len(self.scenario.sizes)}: {listed} on {len(state.classes)} classes")
        self._log(task, None, {f"accuracy/{name}": accuracy for name, accuracy in accuracies.items()})

    def _count_time(self) -> None:
        now = time.monotonic()
        self.history.seconds, self._clock = self.history.seconds + now - self._clock, now

    def _save(self, name: str, extra: dict[str, Any]) -> None:
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        # The runs of a sweep have one encoder, which can be hundreds of megabytes.
        others = (
            [self.folder / "checkpoint", *self.folder.parent.glob("*/model")] if self.state.fixtures.encoder else []
        )
        model_folder.commit(folder, write_state(self.state, folder, others) | extra)

    def _checkpoint(self) -> None:
        self._count_time()
        if self.state.training:
            self.state.network.share_statistics()
        distributed.on_first_rank(lambda: self._save("checkpoint", {"history": asdict(self.history)}))
        self._saved = time.monotonic()

    def _stop_if(self, signal: int) -> None:
        if signal:
            raise Stopped(signal)

    def _write_results(self, code: run_folder.Code) -> dict[str, Any]:
        from vidcl.benchmark.plots import save_plots

        self.state.attachments.clear()
        self._save("model", {})
        self._count_time()
        results = self.history.results(self.state, self.scenario) | {"plugins": run_folder.names_by_hash(code)}
        save_plots(results, self.folder)
        write_json(self.folder / run_folder.RESULTS, results)  # last: it marks the run as finished
        return results
