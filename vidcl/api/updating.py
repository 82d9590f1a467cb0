"""One update of a model from a user's files."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from vidcl.api import given, intake
from vidcl.api.advice import advice
from vidcl.api.evaluation import Evaluation, score
from vidcl.api.staging import Staging
from vidcl.data.clip_file import ClipFile, write_clips
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip
from vidcl.data.manifest import Manifest, Row
from vidcl.data.origins import Origin
from vidcl.data.sources.naming import class_names
from vidcl.engine.editing import drop_empty_classes, keep_pictures, log_step, relabel_clips
from vidcl.engine.learning import check_task, expected_steps, learn_described, learn_task
from vidcl.engine.state import State
from vidcl.errors import InputError
from vidcl.memory.bank import FeatureBank
from vidcl.progress import tracking, with_causes
from vidcl.readouts.unlabelled import why_unused


@dataclass
class Update:
    """What `learn` did. Accuracies are per cent, as a mean over classes."""

    clips: int = 0  # with those that were relabelled
    new_classes: list[str] = field(default_factory=list)
    extended_classes: list[str] = field(default_factory=list)
    repeated: int = 0
    skipped: dict[str, str] = field(default_factory=dict)  # name -> cause
    dropped: dict[str, int] = field(default_factory=dict)  # class -> clips that the model had no room for
    notes: dict[str, int] = field(default_factory=dict)
    old_before: float | None = None
    old_after: float | None = None
    new_accuracy: float | None = None
    basis: str = "none"  # the data behind those three
    advice: list[str] = field(default_factory=list)  # what the model has not learnt, and what data would help
    held_out: Evaluation | None = None  # on the val and test splits that came with the data
    other_labels: int = 0  # skipped clips that `relabel` would have moved
    relabelled: int = 0
    emptied_classes: list[str] = field(default_factory=list)  # those that lost every clip to another, and are gone
    trace: bool = False  # trained weights still carry a trace of the old labels
    unlabelled: int = 0  # clips without labels that were added
    pictured: int = 0  # known clips whose pictures were added
    first_pictures: bool = False  # the model held no pictures before, and does now


def updated(
    before: State, manifest: Manifest, names: Sequence[str], relabel: bool = False, pool: Sequence[Row] = ()
) -> tuple[State, Update]:
    """The state after learning the manifest's training clips, the classes in `names`, and the unlabelled `pool`.

    `before` stays as it is, and is returned if there was nothing to learn.
    """
    training = intake.of_splits(manifest.rows, "", "train")
    _check_request(before, names, pool)
    if manifest.rows and not any(row.found for row in training):
        raise InputError("None of the training clips was found.")
    learnt, notes = before.ledger.names_by_digest(), manifest.notes.copy()
    sifted = intake.sift(training, learnt)
    update = Update(repeated=len(sifted.known) + len(sifted.twice))
    refused = sifted.contradicting | {row.name: learnt[row.digest] for row in sifted.relabelled if not relabel}
    update.skipped = {name: f"the same clip is labelled '{label}'" for name, label in refused.items()}
    moved, update.other_labels = (sifted.relabelled, 0) if relabel else ([], len(sifted.relabelled))
    task = _Task(before, [*sifted.fresh, *moved], moved, sifted.known, pool, update, notes)
    task.named = sorted(set(class_names(names, [*before.classes, *manifest.classes], notes).values()))
    state = task.train() if before.method.terms else task.fit()
    update.notes = dict(+notes)
    if (held_out := intake.of_splits(manifest.rows, "val", "test")) and state.classes:
        scored = score(state, held_out)
        update.skipped |= scored.skipped
        if len(scored.labels):
            update.held_out = scored.evaluation(state)
        elif left_out := len(held_out) - len(scored.skipped):
            update.notes["val and test clips not evaluated, being learnt already or of other classes"] = left_out
    return state, update


def _check_request(state: State, names: Sequence[str], pool: Sequence[Row]) -> None:
    if names and not (state.readouts.chosen.uses_names and state.config.model.text):
        raise InputError("This model cannot learn a class from its name. A new model of the default recipe can.")
    if not all(name.strip() for name in names):
        raise InputError("The name of a class cannot be empty.")
    if pool and state.method.terms:
        raise InputError("Only a closed-form model, such as the default recipe's, can learn from unlabelled clips.")


def train_task(state: State, clips: Clips, new_classes: Sequence[str]) -> None:
    """`learn_task`, with its checks and a progress bar."""
    check_task(state, clips)
    steps = expected_steps(state, state.ledger.tasks_done, len(clips), len(state.memory.clips))
    with tracking("Training", steps, visible=steps > 0) as advance:
        learn_task(state, clips, new_classes, lambda training, clips: advance(1))


@dataclass
class _Task:
    before: State
    rows: list[Row]  # to learn
    moved: list[Row]  # those of them that the model has under another label
    known: list[Row]  # learnt already
    pool: Sequence[Row]
    update: Update
    notes: Counter[str]
    named: list[str] = field(default_factory=list)

    def train(self) -> State:
        """Training passes over the clips many times, so they wait in the scratch folder."""
        read, failed = list[Row](), intake.Skipped()
        with given.scratch_folder(self.before) as folder:
            decoded = intake.read_rows(self.rows, intake.decoding_for(self.before, learning=True), failed)
            write_clips(folder / "task.h5", _recorded(decoded, read), {})
            self._check_read(read, failed)
            if not read:
                return self._with_names_of_known()
            state, labels = self._begin(read, read)
            with closing(ClipFile(folder / "task.h5")) as file:
                train_task(state, Clips.of(file).relabelled(labels), self.update.new_classes)
        self.update.trace = bool(self.update.relabelled)
        return self._end(state, read)

    def fit(self) -> State:
        """A closed-form model needs each clip once, so none waits on disk."""
        before, failed, with_pictures = self.before, intake.Skipped(), bool(self.before.config.memory.pictures)
        fitting, pool = self._with_room(), self._new_to_the_pool()
        held = set(before.pictures.digests.tolist())
        lacking = [row for row in self.known if with_pictures and row.digest not in held]
        if not (fitting or self.moved or pool or lacking or set(self.named) - set(before.classes)):
            self.update.dropped = dict(Counter(row.label for row in self.rows))
            return self._with_names_of_known()
        staging = Staging(before)
        read, described = staging.encode(fitting, failed, with_pictures)
        self._check_read(read, failed)
        pool, pool_described = staging.encode(pool, self.update.skipped, with_pictures=False)
        staging.take_pictures(lacking, self.update.skipped)
        offered = [row for row in self.rows if row.name not in failed]
        state, labels = self._begin(read, offered)
        if not state.classes and not self.update.new_classes:
            raise InputError("Unlabelled clips need classes to go by. Give labelled clips or names too.")
        if pool:
            digests = np.array([row.digest for row in pool], np.uint64)
            state.unlabelled.add(digests, pool_described["features"], {row.digest: Origin.of(row) for row in pool})
        # Pictures alone change no score, so a calibration stays.
        if learns := bool(read or pool or self.update.relabelled or self.update.new_classes):
            learn_described(state, described, labels, self.update.new_classes)
        keep_pictures(state, staging.pictures)
        self.update.unlabelled = len(pool)
        self.update.pictured = len(set(state.pictures.digests.tolist()) & {row.digest for row in lacking})
        self.update.first_pictures = not held and bool(state.pictures.files)
        if not (learns or self.update.pictured):
            return self._with_names_of_known()
        state = self._end(state, offered)
        examples = state.examples() if len(state.unlabelled) else None
        if examples is not None and (reason := why_unused(examples, state.unlabelled.features)):
            self.update.advice.append(f"The pool of unlabelled clips is kept, but not used for now: {reason}.")
        return state

    def _with_room(self) -> list[Row]:
        """The rows less those that a full bank would drop at once."""
        bank, readable = self.before.memory, [row for row in self.rows if row.digest]
        assert isinstance(bank, FeatureBank)
        classes = [*self.before.classes, *sorted({row.label for row in readable} - set(self.before.classes))]
        digests, labels = np.array([row.digest for row in readable], np.uint64), _numbers(readable, classes)
        full = set(digests[~bank.has_room_for(digests, labels)].tolist())
        return [row for row in self.rows if row.digest not in full]

    def _new_to_the_pool(self) -> list[Row]:
        labelled = {*self.before.ledger.digests.tolist(), *(row.digest for row in self.rows)} - {0}
        fresh = [row for row in intake.sift(self.pool, {}).fresh if row.digest not in labelled]
        digests = np.array([row.digest for row in fresh if row.digest], np.uint64)
        wanted = set(digests[self.before.unlabelled.wanted(digests)].tolist())
        rows = [row for row in fresh if row.digest in wanted or not row.digest]
        self.notes["unlabelled clips left out, being known already or past the limit"] = len(self.pool) - len(rows)
        return rows

    def _check_read(self, read: Sequence[Row], failed: intake.Skipped) -> None:
        self.update.skipped |= failed
        if failed and not (read or self.update.repeated):
            raise InputError(with_causes("No training clip could be read.", failed))

    def _begin(self, read: Sequence[Row], offered: Sequence[Row]) -> tuple[State, np.ndarray]:
        """A copy of the state that awaits the task, and the labels of `read`."""
        state, update = self.before.copy(), self.update
        ledger, labels = state.ledger, {row.label for row in read}
        moved = {row.digest for row in self.moved} & {row.digest for row in offered}
        if moved:  # they are taken out, and learnt as new clips
            relabel_clips(state, dict.fromkeys(moved, -1))
            update.emptied_classes = drop_empty_classes(state, but={*labels, *self.named})
        update.relabelled = len(moved)
        update.new_classes = sorted(labels - set(state.classes)) + sorted(set(self.named) - labels - set(state.classes))
        ledger.named = sorted({*ledger.named, *self.named})
        ledger.origins |= self._names_of_known() | {row.digest: Origin.of(row) for row in read}
        return state, _numbers(read, [*state.classes, *update.new_classes])

    def _names_of_known(self) -> dict[int, Origin]:
        """Where the clips are that the model has no file for, having learnt them in a run or an earlier release."""
        origins = self.before.ledger.origins
        fileless = (row for row in self.known if not origins.get(row.digest, Origin()).file_digest)
        return {row.digest: Origin.of(row) for row in fileless if row.path}

    def _with_names_of_known(self) -> State:
        """Nothing was learnt."""
        if not (found := self._names_of_known()):
            return self.before
        state = self.before.copy()
        state.ledger.origins |= found
        return state

    def _end(self, state: State, offered: Sequence[Row]) -> State:
        before, update, ledger = self.before, self.update, state.ledger
        old, labels = set(before.classes), {row.label for row in offered}
        given = before.ledger.names_by_digest() | {row.digest: row.label for row in offered}
        lost = Counter(given[digest] for digest in given.keys() - set(ledger.digests.tolist()))
        update.clips, update.dropped = len(offered), {name: lost[name] for name in state.classes if lost[name]}
        update.extended_classes = [name for name in state.classes if name in labels and name in old]
        is_old = np.array([name in old for name in state.classes], bool)
        update.old_before, update.old_after = before.judgement.accuracy(), state.judgement.accuracy(is_old)
        update.new_accuracy, update.basis = state.judgement.accuracy(~is_old), state.judgement.basis
        update.advice = advice(state.judgement, state.classes)
        log_step(state, "learn")
        return state


def _numbers(rows: Sequence[Row], classes: Sequence[str]) -> np.ndarray:
    number = {name: label for label, name in enumerate(classes)}
    return np.array([number[row.label] for row in rows], np.int64)


def _recorded(decoded: Iterable[tuple[Row, CodedClip]], read: list[Row]) -> Iterator[CodedClip]:
    """The clips under their rows' names. Each row is added to `read` as its clip passes."""
    for row, clip in decoded:
        read.append(row)
        yield replace(clip, name=row.name, group=row.group)
