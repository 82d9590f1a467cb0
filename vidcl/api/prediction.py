"""Classifying clips that carry no labels, and giving their embeddings."""

import os
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from vidcl.api import given
from vidcl.api.intake import MOST_RAW_SPANS, decoding_for, decoding_workers
from vidcl.data.arrays import clip_of
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip
from vidcl.data.decoding.jobs import Job, Outcome, file_duration, run_job
from vidcl.data.decoding.kinds import is_image
from vidcl.data.decoding.playing import play_job
from vidcl.data.decoding.pool import run_jobs
from vidcl.data.manifest import WHOLE, Span
from vidcl.data.source import ClipList
from vidcl.data.sources.searching import find_clips
from vidcl.engine.state import State
from vidcl.errors import InputError

ANIMATION_WINDOWS_A_PASS = 32  # bounds the memory that a long animated image takes
LEAST_WINDOW = 0.1


@dataclass(frozen=True)
class Neighbour:
    """A stored clip that is like the one predicted. `distance` runs from 0, for the same clip, to 2."""

    id: str
    path: str
    label: str | None
    distance: float
    start: float | None
    end: float | None


@dataclass(frozen=True)
class Prediction:
    path: str  # `item 3` for the fourth clip given, if it was no path
    label: str | None = None
    score: float | None = None
    top: tuple[dict[str, str | float], ...] = ()
    unknown: bool | None = None  # None for a model that has had no held-out data to set a threshold on
    energy: float | None = None
    start: float | None = None  # seconds, in a timeline
    end: float | None = None
    error: str | None = None  # why the file could not be read; then only `path` is set
    nearest: tuple[Neighbour, ...] | None = None  # if they were asked for


class Embeddings(NamedTuple):
    paths: list[str]
    vectors: np.ndarray  # float32, a row for each path


class _Read(NamedTuple):
    name: str
    span: Span
    outcome: Outcome


def _jobs(path: Path, window: float | None) -> list[Job]:
    try:
        length = file_duration(path) if window else None
    except (InputError, OSError):
        length = None  # decoding reports the cause
    if window is None or length is None:
        return [Job(path)]
    starts = (window * np.arange(max(round(length / window), 1))).round(6).tolist()
    spans = [Span(start, end) for start, end in zip(starts, [*starts[1:], round(length, 6)], strict=True)]
    size = ANIMATION_WINDOWS_A_PASS if is_image(path) else len(spans)
    return [Job(path, spans[first : first + size]) for first in range(0, len(spans), size)]


def _is_long(job: Job) -> bool:
    """A worker would hand over all its clips at once, so such a video is played here instead, in one pass."""
    return len(job.spans) > MOST_RAW_SPANS and not is_image(job.path)


def _read(
    state: State, clips: Iterable[given.Clip], window: float | None, frame_folders: bool | None
) -> Generator[_Read, None, None]:
    """Each clip in order, or each `window` seconds of it."""
    settings = decoding_for(state)
    with ExitStack() as stack:
        work, folder = list[tuple[str, Job | given.Clip]](), None
        for number, clip in enumerate(clips):
            name = f"item {number}"
            if isinstance(clip, str | os.PathLike):
                work += [(str(p), job) for p in find_clips([Path(clip)], frame_folders) for job in _jobs(p, window)]
            elif isinstance(clip, given.FileBytes):
                folder = folder or stack.enter_context(given.scratch_folder(state))
                work += [(name, job) for job in _jobs(given.as_file(clip, folder / str(number)), window)]
            else:
                work.append((name, clip))
        jobs = [job for _, job in work if isinstance(job, Job) and not _is_long(job)]
        files = {job.path for _, job in work if isinstance(job, Job)}
        if len(files) == 1:  # no other file to protect, so no process to wait for
            results = (run_job(job, settings) for job in jobs)
        else:
            results = run_jobs(jobs, settings, decoding_workers())
        stack.enter_context(closing(results))
        for name, item in work:
            if isinstance(item, Job) and _is_long(item):
                with closing(play_job(item, settings)) as played:
                    yield from (_Read(name, *each) for each in zip(item.spans, played, strict=False))
            elif isinstance(item, Job):
                yield from (_Read(name, *each) for each in zip(item.spans, next(results), strict=True))
            else:
                assert not isinstance(item, str | os.PathLike | given.FileBytes)
                yield _Read(name, WHOLE, Outcome(item if isinstance(item, CodedClip) else clip_of(item, settings)))


def _encoded(
    state: State, clips: Iterable[given.Clip], window: float | None, frame_folders: bool | None
) -> Iterator[tuple[list[_Read], torch.Tensor]]:
    """Batches, each with the features of its readable clips."""
    with closing(_read(state, clips, window, frame_folders)) as read:
        while batch := list(islice(read, state.embedder.batch_size)):
            readable = [each.outcome.clip for each in batch if each.outcome.clip]
            yield batch, state.embedder.features(Clips.of(ClipList(readable)))


def predict(
    state: State,
    clips: Iterable[given.Clip],
    top_k: int,
    window: float | None,
    frame_folders: bool | None,
    nearest: int = 0,
) -> Iterator[Prediction]:
    """A prediction for each clip, or for each `window` seconds of it, in order."""
    if top_k < 1 or nearest < 0 or not (window is None or LEAST_WINDOW <= window < np.inf):
        raise InputError(f"top_k must be at least 1, nearest at least 0, and a window at least {LEAST_WINDOW} seconds.")
    for batch, features in _encoded(state, clips, window, frame_folders):
        verdicts = iter(classify(state, features, top_k, nearest))
        for name, span, outcome in batch:
            start, end = (None, None) if span == WHOLE else span[:2]
            if outcome.clip is None:
                yield Prediction(name, error=outcome.cause)
            else:
                yield replace(next(verdicts), path=name, start=start, end=end)


def classify(state: State, features: torch.Tensor, top_k: int, nearest: int = 0) -> list[Prediction]:
    """A prediction without a path for each row of `features`."""
    calibration, predictions = state.judgement.calibration, []
    threshold = calibration.threshold(state.config.false_alarms)
    evidence = state.evidence_of(features, with_distances=calibration.distance_slope > 0)
    best = calibration.probabilities(evidence.scores).topk(min(top_k, len(state.classes)))
    neighbours = _neighbours(state, features, nearest) if nearest else [None] * len(features)
    for labels, scores, energy, near in zip(
        best.indices.tolist(), best.values.tolist(), calibration.energy(evidence).tolist(), neighbours, strict=True
    ):
        ranked = [(state.classes[label], score) for label, score in zip(labels, scores, strict=True)]
        top = tuple[dict[str, str | float], ...]({"label": label, "score": score} for label, score in ranked)
        unknown = None if threshold is None else energy > threshold
        predictions.append(Prediction("", *ranked[0], top, unknown, energy, nearest=near))
    return predictions


def _neighbours(state: State, features: torch.Tensor, count: int) -> list[tuple[Neighbour, ...] | None]:
    if not (stored := state.stored_neighbours()):
        return [()] * len(features)

    def neighbour(digest: int, distance: float) -> Neighbour:
        clip = state.ledger.clip(digest)
        return Neighbour(clip.id, clip.path, clip.label, distance, clip.start, clip.end)

    distances, rows = stored.nearest(features.cpu(), count)
    digests = state.memory.digests[rows.numpy()]
    return [tuple(map(neighbour, *own)) for own in zip(digests.tolist(), distances.tolist(), strict=True)]


def embed(state: State, clips: Iterable[given.Clip], frame_folders: bool | None) -> Embeddings:
    paths, vectors = list[str](), bytearray()  # one block, since many small ones would fragment the heap
    for batch, features in _encoded(state, clips, None, frame_folders):
        for name, _, outcome in batch:
            if outcome.clip is None:
                raise InputError(f"{name}: {outcome.cause}.")
            paths.append(name)
        vectors += features.cpu().numpy().tobytes()
    return Embeddings(paths, np.frombuffer(vectors, np.float32).reshape(-1, state.network.tail.blocks.width))
