"""Learning one task: train if the method has terms, remember, and fit the readouts."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from vidcl.data.clips import Clips
from vidcl.data.origins import Origin
from vidcl.engine.footprint import check_batch_fits
from vidcl.engine.judging import Judgement, judge_on_exemplars, judge_on_groups
from vidcl.engine.planning import steps_per_epoch
from vidcl.engine.state import State
from vidcl.engine.training import Training
from vidcl.errors import InputError
from vidcl.features.nonsense import Nonsense
from vidcl.memory.bank import Columns, FeatureBank
from vidcl.readouts.unlabelled import fit_with_unlabelled
from vidcl.seeding import stream
from vidcl.terms import Task

# Called after each step, with the number of clips in it. The state may be saved at that moment.
OnStep = Callable[[Training, int], None]
LOSS_CHECK_STEPS = 100


def check_task(state: State, clips: Clips) -> None:
    """Refuse, before any training, a budget or a batch size that cannot work for `clips`."""
    state.memory.check(clips, state.readouts.chosen.needs_every_class)
    if terms := state.terms.active:
        task = _task(state, clips)
        views = {name: view for term in terms.values() for name, view in term.views(task).items()}
        main = min(state.config.train.batch_size, len(task.clips))
        main += task.replay_batch_size * (state.method.pool == "joined")
        extra = sum(main if view.source == "main" else task.replay_batch_size for view in views.values())
        check_batch_fits(state.config, state.embedder, clips, main + extra)


def expected_steps(state: State, task: int, clips: int, exemplars: int) -> int:
    train, pool = state.config.train, clips + exemplars * (state.method.pool == "merged")
    return train.epochs_of(task) * steps_per_epoch(pool, train.batch_size, train.drop_last) if state.method.terms else 0


def learn_task(state: State, clips: Clips, new_classes: Sequence[str], on_step: OnStep | None = None) -> None:
    """Learn from `clips`, whose labels are positions in `state.classes + new_classes`.

    A state that was saved in the middle of a task goes on when it is given the same task again.
    """
    ledger = state.ledger
    if state.paused is None:
        ledger.add_classes(new_classes)
    state.network.head.seen_classes = len(ledger.classes)
    if state.terms.active:
        _train(state, clips, on_step)
        state.nonsense = Nonsense()
    rng = stream(state.config.seed, ledger.tasks_done, "memory")
    state.memory.remember(clips, state.embedder, np.array(ledger.class_tasks, np.int64), rng)
    digests = clips.column("digest")
    ledger.origins = dict(zip(digests.tolist(), map(Origin, clips.names, clips.groups), strict=True)) | ledger.origins
    _end_task(state, digests, clips.labels)


def learn_described(state: State, described: Columns, labels: np.ndarray, new_classes: Sequence[str]) -> None:
    """`learn_task` for a closed-form model, from clips that are encoded already and whose origins the ledger has."""
    ledger, digests = state.ledger, described["digests"].numpy().view(np.uint64)
    assert isinstance(state.memory, FeatureBank)
    ledger.add_classes(new_classes)
    state.memory.add(described, labels, [ledger.origins[digest].group for digest in digests.tolist()])
    _end_task(state, digests, labels)


def _end_task(state: State, digests: np.ndarray, labels: np.ndarray) -> None:
    ledger = state.ledger
    ledger.add_clips(digests, labels)
    ledger.keep_clips(state.memory.remembers(ledger.digests))
    state.unlabelled.remove(digests)
    refit(state)
    ledger.tasks_done += 1


def _task(state: State, clips: Clips) -> Task:
    ledger = state.ledger
    return Task(
        index=ledger.tasks_done,
        config=state.config,
        network=state.network,
        embedder=state.embedder,
        memory=state.memory,
        clips=clips + state.memory.clips,
        new_clips=len(clips),
        old_classes=sum(task < ledger.tasks_done for task in ledger.class_tasks),
        class_tasks=np.array(ledger.class_tasks, np.int64),
        main_has_memory=state.method.pool != "new",
        names=state.names.of(state.classes, state.fixtures.encoder) if state.classes else None,
    )


def _train(state: State, clips: Clips, on_step: OnStep | None) -> None:
    network, terms = state.network, state.terms.active.values()
    state.grow_head(len(state.classes))
    task = _task(state, clips)
    network.train()
    try:
        if state.paused is None:
            outputs = len(network.head.weight) if any(term.stores_logits for term in terms) else None
            state.memory.begin_task(task.clips, outputs, task.rng("smaller reservoir"))
            for term in terms:
                term.begin_task(task)
        _take_steps(state, task, on_step)
        for term in terms:
            term.end_task(task)
    finally:
        network.eval()


def _take_steps(state: State, task: Task, on_step: OnStep | None) -> None:
    settings = state.config.train
    state.network.accumulate(settings.accumulate)
    if settings.compile:
        state.network.accelerate(compiled=settings.compile is True)
    state.training = training = Training(task, state.method, state.terms.active)
    if state.paused is not None:
        training.restore(state.paused)
        state.paused = None
    for clips in training.steps():
        if on_step:
            on_step(training, clips)
        if training.done % LOSS_CHECK_STEPS == 0:
            training.recent_loss()
    training.recent_loss()
    state.training = None
    state.network.share_statistics()


@torch.no_grad()
def refit(state: State) -> None:
    """Fit the readouts. What was fitted or calibrated before is void, since the network or the classes have changed."""
    state.judgement, state.neighbours = Judgement(), None
    state.network.head.seen_classes = len(state.classes)
    if (examples := state.examples(to_refit=True)) is None:
        return
    main, pool = state.readouts.chosen, state.unlabelled.features
    if main.needs_every_class and (lacking := set(range(examples.classes)) - set(examples.labels.tolist())):
        raise InputError(
            f"The memory would hold no clip of '{state.classes[min(lacking)]}', so that class could not be predicted. "
            "Raise memory.size, learn more clips of it, or forget the class."
        )
    held_out = fit_with_unlabelled(main, examples, pool) if len(pool) else main.fit(examples)
    for readout in state.readouts.all.values():
        if readout is not main:
            readout.fit(examples)
        readout.to(state.device)
    if state.method.terms:
        state.judgement = judge_on_exemplars(held_out, examples)
    else:
        state.judgement = judge_on_groups(held_out, examples, state.stored_neighbours(), main.usual_temperature)
