"""Learning one task after another from stored clips."""

import importlib.util
import tempfile
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from vidcl.config import Config
from vidcl.data.augmentation import Augmenter
from vidcl.data.clips import Clips
from vidcl.data.loading import Loader
from vidcl.errors import InputError
from vidcl.hardware import DTYPES, choose_device, choose_precision
from vidcl.learner.footprint import check_batch_fits
from vidcl.learner.training import Training
from vidcl.memory.replay import ReplayMemory
from vidcl.memory.selectors import Candidates
from vidcl.methods import METHODS, Method, build_terms
from vidcl.models.embedding import Embedder
from vidcl.models.network import ClipNetwork
from vidcl.models.readouts import LinearReadout, NearestMean, class_sums
from vidcl.seeding import draw_seed, stream
from vidcl.terms import Task, Term

# Called after each step, with the number of clips in it. The learner may be saved at that moment.
OnStep = Callable[[Training, int], None]


class TaskLearner:
    def __init__(self, config: Config, load_weights: bool = True) -> None:
        """`config` is resolved. Without `load_weights` the network awaits those of a saved model."""
        self.config = config
        self.device = choose_device(config.train.device)
        self.precision = choose_precision(config.train.precision, self.device)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(draw_seed(stream(config.seed, "initial weights")))
            self.network = ClipNetwork(config.model, load_weights)
        self.network.place(self.device, DTYPES[self.precision])
        augmenter = Augmenter(config.augment, config.model.size)
        self.embedder = Embedder(
            self.network, Loader(config.model.segments, augmenter, self.device, config.train.workers)
        )
        self.memory = ReplayMemory(config.memory)
        self.classes: list[str] = []
        self.class_tasks: list[int] = []
        self.tasks_done = 0
        self.learnt = np.zeros((0, 2), np.uint64)  # the digest and label of every clip trained on
        self.fitted: dict[str, nn.Module] = {}  # the readouts that are fitted at the end of a task
        self.term_states: dict[str, dict[str, torch.Tensor]] = {}
        self.training: Training | None = None
        self.paused: dict[str, torch.Tensor] | None = None  # the state of a task that was saved half done
        self.attachments: dict[str, torch.Tensor] = {}  # a caller's tensors, saved with the learner
        self._scratch: Path | None = None

    @property
    def method(self) -> Method:
        return METHODS[self.config.method]

    @cached_property
    def terms(self) -> dict[str, Term]:
        """Built on first use, so that a model trained with a user's own term predicts without it."""
        terms = build_terms(self.config)
        for name, term in terms.items():
            term.state.update(self.term_states.get(name, {}))
            self.term_states[name] = term.state
        return terms

    @property
    def readouts(self) -> dict[str, nn.Module]:
        return {"linear": LinearReadout(self.network.head, len(self.classes)), **self.fitted}

    @property
    def readout(self) -> nn.Module:
        """The readout that predicts. Until the first task has ended, that is the head."""
        if not self.classes:
            raise InputError("This model has not learnt any class yet.")
        return self.readouts.get(self.config.readout, self.readouts["linear"])

    def use_scratch(self, folder: Path) -> None:
        """Write memory files to `folder`, which all ranks must see, instead of a temporary folder."""
        folder.mkdir(exist_ok=True)
        self._scratch = folder

    def grow_head(self, outputs: int) -> None:
        seed = draw_seed(stream(self.config.seed, "head", outputs))
        self.network.head.grow(outputs, torch.Generator().manual_seed(seed), self.config.model.head == "fixed")

    def check(self, clips: Clips) -> None:
        """Refuse, before any training, a budget or a batch size that cannot work for `clips`."""
        settings, train = self.config.memory, self.config.train
        if self.method.has_memory:
            every_class = self.config.readout == "nme"
            least = self.memory.budget.least(clips + self.memory.clips if every_class else clips[:1])
            if settings.size < least:
                purpose = "one clip of every class, as readout=nme needs" if every_class else "one clip"
                raise InputError(
                    f"memory.size={settings.size} {settings.unit} cannot hold {purpose}. The least is {least}."
                )
        task = self._task(clips)
        views = {name: view for term in self.terms.values() for name, view in term.views(task).items()}
        main = min(train.batch_size, len(task.clips)) + task.replay_batch_size * (self.method.pool == "joined")
        extra = sum(main if view.source == "main" else task.replay_batch_size for view in views.values())
        check_batch_fits(self.config, self.network, main + extra, self.device)

    def learn_task(self, clips: Clips, new_classes: Sequence[str], on_step: OnStep | None = None) -> None:
        """Learn from `clips`, whose labels are positions in `classes + new_classes`.

        A learner that was saved in the middle of a task goes on when it is given the same task again.
        """
        terms = [term for term in self.terms.values() if term.weight > 0]
        if self.paused is None:
            self.classes += new_classes
            self.class_tasks += [self.tasks_done] * len(new_classes)
            self.grow_head(len(self.classes))
        task = self._task(clips)
        if self.paused is None:
            outputs = len(self.network.head.weight) if any(term.stores_logits for term in terms) else None
            self.memory.begin_task(task.clips, outputs, self.device)
            for term in terms:
                term.begin_task(task)
        self._train(task, on_step)
        for term in terms:
            term.end_task(task)
        self._remember(task)
        learnt = np.stack([clips.column("digest"), clips.labels.astype(np.uint64)], 1)
        self.learnt = np.concatenate([self.learnt, learnt])
        self.tasks_done += 1

    def _task(self, clips: Clips) -> Task:
        return Task(
            index=self.tasks_done,
            config=self.config,
            network=self.network,
            embedder=self.embedder,
            memory=self.memory,
            clips=clips + self.memory.clips,
            new_clips=len(clips),
            old_classes=sum(task < self.tasks_done for task in self.class_tasks),
            class_tasks=np.array(self.class_tasks, np.int64),
            main_has_memory=self.method.pool != "new",
        )

    def _train(self, task: Task, on_step: OnStep | None) -> None:
        self.training = training = Training(task, self.method, self.terms)
        if self.paused is not None:
            training.restore(self.paused)
            self.paused = None
        with self.network.compiled(self._compile_mode):
            for clips in training.steps():
                if on_step:
                    on_step(training, clips)
                if training.done % 100 == 0:
                    training.recent_loss()
        training.recent_loss()
        self.training = None
        self.network.share_statistics()

    @property
    def _compile_mode(self) -> str | None:
        choice = self.config.train.compile
        if choice == "auto":  # compiling gains nothing on a CPU, and takes a minute
            choice = self.device.type == "cuda" and importlib.util.find_spec("triton") is not None
        return {True: "default", False: None, "cuda-graphs": "reduce-overhead"}[choice]

    def _remember(self, task: Task) -> None:
        if not self.method.has_memory:
            return
        candidates = Candidates(task.clips, self.embedder, task.seen_classes, self.config.memory)
        path = (self._scratch or Path(self._temporary.name)) / f"memory-{task.index}.h5"
        self.memory.end_task(candidates, task.class_tasks, task.rng("memory"), path)
        exemplars = self.memory.clips
        if self.config.readout == "nme" and (lacking := set(range(task.seen_classes)) - set(exemplars.labels)):
            raise InputError(f"memory.size has no room for a clip of '{self.classes[min(lacking)]}'. Raise it.")
        features = F.normalize(self.embedder.features(exemplars), dim=1)
        if self.config.mirror_means:
            features += F.normalize(self.embedder.features(exemplars, mirror=True), dim=1)
        sums = class_sums(features, torch.from_numpy(exemplars.labels), task.seen_classes)
        self.fitted["nme"] = NearestMean(F.normalize(sums, dim=1)).to(self.device)

    @cached_property
    def _temporary(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="vidcl-", ignore_cleanup_errors=True)
