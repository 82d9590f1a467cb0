"""From a user's folder or CSV file to stored clips, labelled as a model numbers its classes."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from vidcl.config.schema import ModelConfig
from vidcl.data.clips import Clips
from vidcl.data.decoding.jobs import Job, Settings, digests
from vidcl.data.manifest import Manifest, Row, rows_by_file
from vidcl.data.preparation import NothingReadableError, prepare
from vidcl.data.store import Store
from vidcl.engine.state import State


def decoding_for(model: ModelConfig, frames: int) -> Settings:
    return Settings(frames, short_side=max(model.size * 8 // 7, 256))


def of_splits(rows: Sequence[Row], *splits: str) -> list[Row]:
    return [row for row in rows if row.split in splits]


@dataclass
class Sifted:
    fresh: list[Row] = field(default_factory=list)
    repeated: list[Row] = field(default_factory=list)  # learnt before, or listed twice
    contradicting: dict[str, str] = field(default_factory=dict)  # name -> the label that its content has already


def _contents(rows: Sequence[Row]) -> dict[str, int]:
    """Each readable row's digest, by name: clips are compared by content, whatever their files are called."""
    content: dict[str, int] = {}
    for path, own in rows_by_file(rows).items():
        with suppress(OSError):  # decoding names what is wrong with it
            if path.is_file() or path.is_dir():
                content |= zip((row.name for row in own), digests(Job(path, [row.span for row in own])), strict=True)
    return content


def unlearnt(rows: Sequence[Row], learnt: dict[int, str]) -> list[Row]:
    content = _contents(rows)
    return [row for row in rows if content.get(row.name) not in learnt]


def sift(rows: Sequence[Row], learnt: dict[int, str]) -> Sifted:
    """Sort rows by whether their content is new."""
    sifted, labels, content = Sifted(), dict(learnt), _contents(rows)
    for row in rows:
        digest = content.get(row.name)
        if digest is None or digest not in labels:
            sifted.fresh.append(row)
            labels |= {} if digest is None else {digest: row.label}
        elif labels[digest] == row.label:
            sifted.repeated.append(row)
        else:
            sifted.contradicting[row.name] = labels[digest]
    return sifted


@dataclass
class Decoded:
    clips: Clips
    new_classes: list[str]
    skipped: dict[str, str]  # name -> cause


@contextmanager
def decoded(state: State, rows: Sequence[Row], frames: int) -> Iterator[Decoded]:
    """The rows' clips, which wait in the scratch folder until the block ends."""
    with tempfile.TemporaryDirectory(dir=state.fixtures.scratch.folder, ignore_cleanup_errors=True) as folder:
        result = _decode(rows, state.classes, decoding_for(state.config.model, frames), Path(folder))
        yield result
        for source in result.clips.sources:
            assert isinstance(source, Store)
            source.close()


def _decode(rows: Sequence[Row], known: Sequence[str], settings: Settings, folder: Path) -> Decoded:
    """Labels are positions in `known + new_classes`."""
    skipped = {row.name: "no such file" for row in rows if not row.found}
    if len(skipped) == len(rows):
        return Decoded(Clips.empty(), [], skipped)
    names = sorted({row.label for row in rows})
    try:
        store = prepare(Manifest("own", "none", names, [replace(row, split="train") for row in rows]), folder, settings)
    except NothingReadableError as error:  # the caller may have other work to keep
        return Decoded(Clips.empty(), [], skipped | error.causes)
    clips = Clips.of(store)
    new_classes = [names[label] for label in np.unique(clips.labels) if names[label] not in known]
    number = {name: label for label, name in enumerate([*known, *new_classes])}
    labels = np.array([number[names[label]] for label in clips.labels])
    return Decoded(clips.relabelled(labels), new_classes, skipped | store.meta["unreadable"])
