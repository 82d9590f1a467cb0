"""Classifying files that carry no labels."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from vidcl.api.intake import decoding_for
from vidcl.data.clips import Clips
from vidcl.data.decoding.jobs import Job, Outcome, file_duration, run_job
from vidcl.data.decoding.pool import run_jobs, usable_cores
from vidcl.data.manifest import WHOLE, Span
from vidcl.data.source import ClipList
from vidcl.data.sources.searching import find_clips
from vidcl.engine.state import State
from vidcl.errors import InputError

WINDOWS_A_PASS = 128  # bounds the memory that a long video takes
LEAST_WINDOW = 0.1


@dataclass(frozen=True)
class Prediction:
    path: str
    label: str | None = None
    score: float | None = None
    top: tuple[dict[str, str | float], ...] = ()
    unknown: bool | None = None  # None for a model that has had no held-out data to set a threshold on
    energy: float | None = None
    start: float | None = None  # seconds, in a timeline
    end: float | None = None
    error: str | None = None  # why the file could not be read; then only `path` is set


def _jobs(path: Path, window: float | None) -> list[Job]:
    try:
        length = file_duration(path) if window else None
    except (InputError, OSError):
        length = None  # decoding reports the cause
    if window is None or length is None:
        return [Job(path)]
    starts = (window * np.arange(max(round(length / window), 1))).round(6).tolist()
    spans = [Span(start, end) for start, end in zip(starts, [*starts[1:], round(length, 6)], strict=True)]
    return [Job(path, spans[first : first + WINDOWS_A_PASS]) for first in range(0, len(spans), WINDOWS_A_PASS)]


def predict(
    state: State, paths: Iterable[Path], top_k: int, window: float | None, frame_folders: bool | None
) -> Iterator[Prediction]:
    """A prediction for each file, or for each `window` seconds of it, in order."""
    if top_k < 1 or not (window is None or LEAST_WINDOW <= window < np.inf):
        raise InputError(f"top_k must be at least 1, and a window at least {LEAST_WINDOW} seconds.")
    jobs = [job for path in find_clips(paths, frame_folders) for job in _jobs(path, window)]
    settings = decoding_for(state.config.model, state.config.model.segments)
    if len({job.path for job in jobs}) == 1:  # no other file to protect, so no process to wait for
        results = (run_job(job, settings) for job in jobs)
    else:
        results = run_jobs(jobs, settings, max(usable_cores() // 2, 1))
    with closing(results):
        pairs = zip(jobs, results, strict=True)
        read = ((job.path, *each) for job, outcomes in pairs for each in zip(job.spans, outcomes, strict=True))
        while batch := list(islice(read, state.embedder.batch_size)):
            yield from _classify(state, batch, top_k)


def _classify(state: State, batch: list[tuple[Path, Span, Outcome]], top_k: int) -> Iterator[Prediction]:
    clips = Clips.of(ClipList([outcome.clip for *_, outcome in batch if outcome.clip]))
    calibration = state.judgement.calibration
    threshold = calibration.threshold(state.config.false_alarms)
    evidence = state.evidence(clips, with_distances=calibration.distance_slope > 0)
    rows = zip(calibration.probabilities(evidence.scores), calibration.energy(evidence).tolist(), strict=True)
    for path, span, outcome in batch:
        if outcome.clip is None:
            yield Prediction(str(path), error=outcome.cause)
            continue
        probabilities, energy = next(rows)
        best = torch.topk(probabilities, min(top_k, len(probabilities)))
        ranked = [(state.classes[c], p) for c, p in zip(best.indices.tolist(), best.values.tolist(), strict=True)]
        unknown = None if threshold is None else energy > threshold
        top = tuple[dict[str, str | float], ...]({"label": label, "score": score} for label, score in ranked)
        start, end = (None, None) if span == WHOLE else span[:2]
        yield Prediction(str(path), *ranked[0], top, unknown, energy, start, end)
