"""Learning one task after another from stored clips."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import nn

from vidcl import distributed
from vidcl.config import Config
from vidcl.data.augmentation import Augmenter
from vidcl.data.clips import Clips
from vidcl.data.loading import Loader
from vidcl.errors import InputError
from vidcl.files import link_or_copy
from vidcl.hardware import DTYPES, choose_device, choose_precision
from vidcl.learner.fitting import Fit, fit_to_bank, fit_to_exemplars
from vidcl.learner.footprint import check_batch_fits
from vidcl.learner.planning import steps_per_epoch
from vidcl.learner.training import Training
from vidcl.memory.bank import FeatureBank
from vidcl.memory.replay import ReplayMemory
from vidcl.memory.selectors import Candidates
from vidcl.methods import METHODS, Method, build_terms
from vidcl.models.embedding import Embedder
from vidcl.models.network import ClipNetwork
from vidcl.models.readouts import LinearReadout
from vidcl.progress import tracking
from vidcl.seeding import draw_seed, stream
from vidcl.terms import Task, Term

# Called after each step, with the number of clips in it. The learner may be saved at that moment.
OnStep = Callable[[Training, int], None]


class TaskLearner:
    def __init__(self, config: Config, load_weights: bool = True) -> None:
        """`config` is resolved. Without `load_weights` the network awaits those of a saved model."""
        self.config = config
        self.device = choose_device(config.train.device)
        self.precision = choose_precision(config.train.precision, self.device, config.model.backbone)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(draw_seed(stream(config.seed, "initial weights")))
            self.network = ClipNetwork(config.model, load_weights)
        self.network.place(self.device, DTYPES[self.precision])
        if config.train.compile and self.method.trains:
            self.network.accelerate(compiled=config.train.compile is True)
        augmenter = Augmenter(config.augment, config.model.size)
        self.embedder = Embedder(
            self.network, Loader(config.model.segments, augmenter, self.device, config.train.workers)
        )
        self.memory = ReplayMemory(config.memory)
        self.classes: list[str] = []
        self.class_tasks: list[int] = []
        self.tasks_done = 0
        self.learnt = np.zeros((0, 2), np.uint64)  # the digest and label of every clip trained on
        self.bank: FeatureBank | None = None  # a frozen method's memory
        self.fit = Fit()
        self.mid_task = False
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
        """Those that are switched on. Built on first use, so that predicting needs no user's plugin."""
        terms = build_terms(self.config)
        for name, term in terms.items():
            term.state.update(self.term_states.get(name, {}))
            self.term_states[name] = term.state
        return {name: term for name, term in terms.items() if term.weight > 0}

    @property
    def readouts(self) -> dict[str, nn.Module]:
        trained = {"linear": LinearReadout(self.network.head, len(self.classes))} if self.method.trains else {}
        return {**trained, **self.fit.readouts}

    @property
    def readout(self) -> nn.Module:
        """The readout that predicts. Until the first task has ended, that is the head."""
        readouts = self.readouts
        if not (self.classes and readouts):
            raise InputError("This model has not learnt any class yet.")
        return readouts.get(self.config.readout) or readouts["linear"]

    @torch.no_grad()
    def scores(self, clips: Clips) -> torch.Tensor:
        """[N, classes], before calibration."""
        return self.readout(self.embedder.features(clips))

    @property
    def scratch(self) -> Path:
        return self._scratch or Path(self._temporary.name)

    def own_memory(self) -> None:
        """Take a copy of the memory file, so that the folder that it was loaded from may change or go."""
        if loaded := self.memory.file:
            link_or_copy(loaded.path, self.scratch / loaded.path.name)
            self.memory.open(self.scratch / loaded.path.name)
            loaded.close()

    def use_scratch(self, folder: Path) -> None:
        """Write memory files to `folder`, which all ranks must see, instead of a temporary folder."""
        if folder.is_symlink():  # a folder from a stranger must not steer writes elsewhere
            folder.unlink()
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
        if not self.method.trains:
            if settings.size < (least := len(set(clips.labels.tolist()) | set(range(len(self.classes))))):
                raise InputError(
                    f"memory.size={settings.size} cannot hold a clip of every class. The least is {least}."
                )
            return
        task = self._task(clips)
        views = {name: view for term in self.terms.values() for name, view in term.views(task).items()}
        main = min(train.batch_size, len(task.clips)) + task.replay_batch_size * (self.method.pool == "joined")
        extra = sum(main if view.source == "main" else task.replay_batch_size for view in views.values())
        check_batch_fits(self.config, self.network, main + extra, self.device)

    def work_of(self, clips: int, exemplars: int) -> int:
        """About how long a task takes: in steps, or for a frozen method in clips to encode."""
        train, pool = self.config.train, clips + exemplars * (self.method.pool == "merged")
        return train.epochs * steps_per_epoch(pool, train.batch_size, train.drop_last) if self.method.trains else clips

    @contextmanager
    def tracking_work(self, total: int, done: int = 0) -> Iterator[Callable[[int], None]]:
        """Show progress in the units of `work_of`. The caller counts steps; encoded clips count themselves."""
        title = "Training" if self.method.trains else "Encoding"
        with (
            tracking(title, total, done, visible=distributed.rank() == 0) as advance,
            nullcontext() if self.method.trains else self.embedder.reporting(advance),
        ):
            yield advance

    def learn_task(self, clips: Clips, new_classes: Sequence[str], on_step: OnStep | None = None) -> None:
        """Learn from `clips`, whose labels are positions in `classes + new_classes`.

        A learner that was saved in the middle of a task goes on when it is given the same task again.
        """
        if self.paused is None:
            self.classes += new_classes
            self.class_tasks += [self.tasks_done] * len(new_classes)
        self.mid_task = True
        if self.method.trains:
            self._learn_by_gradient(clips, on_step)
        else:
            self._learn_frozen(clips)
        learnt = np.stack([clips.column("digest"), clips.labels.astype(np.uint64)], 1)
        self.learnt = np.concatenate([self.learnt, learnt])
        self.tasks_done, self.mid_task = self.tasks_done + 1, False

    def _learn_by_gradient(self, clips: Clips, on_step: OnStep | None) -> None:
        terms = self.terms.values()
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
        for clips in training.steps():
            if on_step:
                on_step(training, clips)
            if training.done % 100 == 0:
                training.recent_loss()
        training.recent_loss()
        self.training = None
        self.network.share_statistics()

    def _remember(self, task: Task) -> None:
        if not self.method.has_memory:
            return
        candidates = Candidates(task.clips, self.embedder, task.seen_classes, self.config.memory)
        self.memory.end_task(candidates, task.class_tasks, task.rng("memory"), self.scratch / f"memory-{task.index}.h5")
        exemplars = self.memory.clips
        if self.config.readout == "nme" and (lacking := set(range(task.seen_classes)) - set(exemplars.labels)):
            raise InputError(f"memory.size has no room for a clip of '{self.classes[min(lacking)]}'. Raise it.")
        self.fit = fit_to_exemplars(exemplars, self.embedder, task.seen_classes, self.config)

    def _learn_frozen(self, clips: Clips) -> None:
        self.bank = FeatureBank.of(clips, self.embedder.features(clips)).merged(self.bank, self.config.memory.size)
        self.fit = fit_to_bank(self.bank, self.embedder, len(self.classes))

    @cached_property
    def _temporary(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="vidcl-", ignore_cleanup_errors=True)
