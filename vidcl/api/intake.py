"""From rows of a user's data to decoded clips and their features, a few at a time."""

import os
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import torch

from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip
from vidcl.data.decoding.jobs import Job, Settings, digests
from vidcl.data.decoding.pool import run_jobs, usable_cores
from vidcl.data.manifest import WHOLE, Row, rows_by_file
from vidcl.data.source import CachedClipList
from vidcl.data.sources.searching import find_clips
from vidcl.engine.state import State
from vidcl.errors import InputError
from vidcl.memory import pictures
from vidcl.progress import tracking

MOST_RAW_SPANS = 8  # a file's clips arrive together, and more raw ones than this would take too much memory
Skipped = dict[str, str]  # a clip's name -> why it is left out


def decoding_for(state: State, learning: bool = False) -> Settings:
    """A network that was trained saw its clips as JPEG. For a closed-form model that would only cost time."""
    model, trained = state.config.model, bool(state.method.terms)
    # Training views, exemplars and pictures are drawn from more frames than the network sees at once.
    spare_frames = learning and (trained or state.config.memory.pictures)
    frames = max(model.segments, pictures.FRAMES) if spare_frames else model.segments
    return Settings(frames, short_side=max(model.size * 8 // 7, 256), lossless=not trained)


def decoding_workers() -> int:
    """Large video keeps them all busy. With small video they soon wait for the encoder, and leave it the cores."""
    return min(usable_cores(), 16)


def of_splits(rows: Sequence[Row], *splits: str) -> list[Row]:
    return [row for row in rows if row.split in splits]


def unlabelled_rows(paths: Sequence[str | os.PathLike[str]], frame_folders: bool | None) -> list[Row]:
    """A row for each file given, and for each clip in the folders given."""
    if missing := [path for path in paths if not Path(path).exists()]:
        raise InputError(f"{missing[0]}: no such file or folder.")
    return [Row(str(path), "", "", "", path) for path in dict.fromkeys(find_clips(map(Path, paths), frame_folders))]


def identified(rows: Sequence[Row]) -> list[Row]:
    """The rows with their digests: clips are compared by content, whatever their files are called."""
    found: dict[str, Row] = {}
    for path, own in rows_by_file(rows).items():
        with suppress(OSError):  # decoding names what is wrong with it
            if path.is_file() or path.is_dir():
                whole, *parts = digests(Job(path, [WHOLE, *(row.span for row in own)]))
                found |= {r.name: replace(r, digest=d, file_digest=whole) for r, d in zip(own, parts, strict=True)}
    return [found.get(row.name, row) for row in rows]


@dataclass
class Sifted:
    fresh: list[Row] = field(default_factory=list)
    known: list[Row] = field(default_factory=list)  # learnt before
    twice: list[Row] = field(default_factory=list)  # listed twice
    relabelled: list[Row] = field(default_factory=list)  # learnt under another label
    contradicting: dict[str, str] = field(default_factory=dict)  # name -> the label that an earlier row gave it


def sift(rows: Sequence[Row], learnt: dict[int, str]) -> Sifted:
    """Identify the rows, and sort them by whether their content is new."""
    sifted, rows = Sifted(), identified(rows)
    # Where the data gives one clip two labels, the one that the model has already wins.
    labels = {row.digest: row.label for row in rows if learnt.get(row.digest) == row.label}
    seen = set()
    for row in rows:
        if not row.digest:
            sifted.fresh.append(row)
        elif labels.setdefault(row.digest, row.label) != row.label:
            sifted.contradicting[row.name] = labels[row.digest]
        elif row.digest in seen:
            sifted.twice.append(row)
        else:
            seen.add(row.digest)
            before = learnt.get(row.digest)
            (sifted.fresh if before is None else sifted.known if before == row.label else sifted.relabelled).append(row)
    return sifted


def read_rows(
    rows: Sequence[Row],
    settings: Settings,
    skipped: Skipped,
) -> Generator[tuple[Row, CodedClip], None, None]:
    """Decode in other processes, a little ahead of the caller. Rows that cannot be read go into `skipped`."""
    skipped |= {row.name: "no such file" for row in rows if not row.found}
    yield from ((row, row.coded()) for row in rows if row.coded)
    by_file = rows_by_file(rows)
    jobs = [Job(path, [row.span for row in own]) for path, own in by_file.items()]
    few, many = ([job for job in jobs if (len(job.spans) > MOST_RAW_SPANS) == long] for long in (False, True))
    for own_jobs, own_settings in ((few, settings), (many, replace(settings, lossless=False))):
        workers = decoding_workers() if settings.lossless else None
        with closing(run_jobs(own_jobs, own_settings, workers)) as results:
            for job, outcomes in zip(own_jobs, results, strict=True):
                for row, outcome in zip(by_file[job.path], outcomes, strict=True):
                    if outcome.clip is None:
                        skipped[row.name] = outcome.cause
                    elif row.digest not in (0, outcome.clip.digest):
                        skipped[row.name] = "it changed while it was being read"
                    else:
                        yield replace(row, digest=outcome.clip.digest), outcome.clip


def decoded_batches(
    state: State, rows: Sequence[Row], settings: Settings, skipped: Skipped
) -> Iterator[tuple[list[Row], Clips]]:
    """The readable rows with their clips, as many at a time as keep the encoder busy."""
    with closing(read_rows(rows, settings, skipped)) as read, tracking("Encoding", len(rows)) as advance:
        while batch := list(islice(read, 2 * state.embedder.batch_size)):
            yield [row for row, _ in batch], Clips.of(CachedClipList([clip for _, clip in batch]))
            advance(len(batch))


def encoded_batches(state: State, rows: Sequence[Row], skipped: Skipped) -> Iterator[tuple[list[Row], torch.Tensor]]:
    """The readable rows with their features [N, D] on the CPU. The features go through the cache."""
    for batch, clips in decoded_batches(state, rows, decoding_for(state), skipped):
        yield batch, state.embedder.features(clips).cpu()


def encoded(state: State, rows: Sequence[Row], skipped: Skipped) -> tuple[list[Row], torch.Tensor]:
    """All of `encoded_batches` at once."""
    # One block, since many small ones that stay would fragment the heap.
    read, features = list[Row](), torch.empty(len(rows), state.network.tail.blocks.width)
    for batch, own in encoded_batches(state, rows, skipped):
        features[len(read) : len(read) + len(batch)] = own
        read += batch
    return read, features[: len(read)]
