"""Decoding a manifest into a store. Work is saved in parts, so the same command resumes it."""

import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from vidcl.data.clip_file import ClipFile, write_clips
from vidcl.data.clips import Clips
from vidcl.data.codecs import CodedClip, encode
from vidcl.data.decoding.jobs import Job, Settings, digests, short_digest
from vidcl.data.decoding.pool import STALL_SECONDS, run_jobs
from vidcl.data.grouping import OWN_SOURCES, group_rows, split_notes
from vidcl.data.manifest import SPLITS, Manifest, Row, rows_by_file
from vidcl.data.signatures import WIDTH, signatures
from vidcl.data.splitting import Draw
from vidcl.data.store import PARTS_FOLDER, STORE_FILE, Store
from vidcl.errors import DamagedError, InputError
from vidcl.files import foreign_entries, sole_writer
from vidcl.progress import say, tracking, with_causes

PART_SECONDS = 20.0
PART_BYTES = 128 * 2**20
UNDRAWN = "unassigned"  # the split of a row until one is drawn, which needs its decoded clip


class NothingReadableError(InputError):
    """Every file failed, and a store cannot be empty."""

    def __init__(self, causes: dict[str, str]) -> None:
        super().__init__(with_causes("No file could be read:", causes))
        self.causes = causes


def prepare(
    manifest: Manifest,
    out: Path,
    settings: Settings | None = None,
    workers: int | None = None,
    stall_seconds: float = STALL_SECONDS,
    *,
    draw: Draw | None = None,
) -> Store:
    """Write the store at `out`. Unreadable files are left out and listed in its metadata.

    With `draw`, a manifest that has no val or test rows gets a test split, in whole recordings.
    """
    settings = settings or Settings()
    if any(row.split not in ("", "train") for row in manifest.rows):
        draw = None
    if draw:
        manifest = replace(manifest, rows=[replace(row, split=UNDRAWN) for row in manifest.rows], split_name=draw.name)
    rows = [row for row in manifest.rows if row.found]
    if not rows:
        raise InputError(f"None of the {len(manifest.rows)} listed clips was found. Check the videos' folder.")
    if repeated := [name for name, count in Counter(row.name for row in rows).items() if count > 1]:
        raise InputError(f"{len(repeated)} clips are listed more than once, such as '{repeated[0]}'.")
    if others := set(foreign_entries(out)) - {STORE_FILE, PARTS_FOLDER}:
        raise InputError(f"{out} holds other files, such as '{min(others)}'. Choose a new or empty folder.")
    with sole_writer(out):
        work = _Work(out, settings)
        if work.finished:
            _check_extends(work.finished, manifest, rows, settings)
        work.decode(rows, workers, stall_seconds)
        rows = [row for row in rows if row.name not in work.unreadable]
        if not rows:
            raise NothingReadableError(work.unreadable)
        labels = {name: label for label, name in enumerate(manifest.classes)}
        with closing(work):
            rows, meta = _arrange(manifest, rows, work, draw, _describe(manifest, settings, work))
            clips = (replace(work.clip(r), group=r.group, label=labels[r.label], split=r.split) for r in rows)
            write_clips(out / STORE_FILE, work.closing_after(clips), meta)
        for part in (out / PARTS_FOLDER).glob("part-*.h5*"):
            part.unlink()
        with suppress(OSError):
            (out / PARTS_FOLDER).rmdir()
    return Store(out)


def _check_extends(store: Store, manifest: Manifest, rows: list[Row], settings: Settings) -> None:
    """A finished store may gain clips. It never loses or relabels one: its videos may be gone."""
    listed = {(row.name, row.label, row.split) for row in rows}
    held = zip(store.names, store.index["label"], store.index["split"], strict=True)
    lost = [
        name
        for name, label, split in held
        if listed.isdisjoint((name, store.classes[label], side) for side in (SPLITS[split], UNDRAWN))
    ]
    if store.meta["settings"] != asdict(settings):
        problem = f"was prepared with other settings ({store.meta['settings']})"
    elif store.meta["split"] != manifest.split_name:
        problem = f"holds another split ({store.meta['split']})"
    elif lost:
        problem = f"holds {len(lost)} clips that this command would drop or move, such as '{lost[0]}'"
    else:
        return
    raise InputError(f"The store at {store.path.parent} {problem}. Choose another --out, or delete it.")


def _arrange(
    manifest: Manifest, rows: list[Row], work: "_Work", draw: Draw | None, meta: dict[str, Any]
) -> tuple[list[Row], dict[str, Any]]:
    """The decoded rows with their final groups and splits, and `meta` with what was found on the way."""
    old = work.finished
    # An earlier release's store that gains nothing is left as it is, since its runs know it by its fingerprint.
    unchanged = old and not old.grouped_by_content and old.names == [row.name for row in rows]
    search = manifest.source in OWN_SOURCES and not unchanged
    if search:
        rows, found = group_rows(rows, work.signatures, old.meta.get("regrouped", []) if old else [])
        meta = meta | found
    if draw:
        sides = {name: SPLITS[split] for name, split in zip(old.names, old.index["split"], strict=True)} if old else {}
        rows = draw.split(rows, sides)
    if search:
        meta["notes"] |= split_notes(rows, meta["recordings"])
    return rows, meta


def _describe(manifest: Manifest, settings: Settings, work: "_Work") -> dict[str, Any]:
    missing: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in manifest.rows:
        if not row.found:
            missing[row.split][row.label] += 1
    return {
        "source": manifest.source,
        "split": manifest.split_name,
        "classes": manifest.classes,
        "tasks": manifest.tasks,
        "fixed_classes": manifest.fixed_classes,
        "settings": asdict(settings),
        "missing": dict(missing),
        "unreadable": work.unreadable,
        "clamped": sorted(work.clamped),
        "notes": dict(+manifest.notes),
    }


class _Work:
    """The clips decoded so far: those of a finished store, and those of the parts."""

    def __init__(self, out: Path, settings: Settings) -> None:
        self.unreadable: dict[str, str] = {}
        self.clamped: set[str] = set()
        self._folder, self._settings = out / PARTS_FOLDER, settings
        self._places: dict[str, tuple[Path, int, int]] = {}
        self._open: dict[Path, ClipFile] = {}
        self.finished = Store(out) if (out / STORE_FILE).is_file() else None
        if self.finished:
            self._adopt(self.finished)
        for path in sorted(self._folder.glob("part-*.h5")):
            with suppress(DamagedError), closing(ClipFile(path)) as part:  # its clips are decoded again
                part.verify()
                self._adopt(part)

    def _adopt(self, file: ClipFile) -> None:
        if file.meta["settings"] == asdict(self._settings):
            self.clamped.update(file.meta["clamped"])
            for row, (name, digest) in enumerate(zip(file.names, file.index["digest"].tolist(), strict=True)):
                self._places[name] = file.path, row, digest

    def clip(self, row: Row) -> CodedClip:
        if row.pixels is not None:
            return replace(encode(row.pixels[None], "raw"), name=row.name, digest=short_digest(row.pixels.tobytes()))
        path, number, _ = self._places[row.name]
        return self._file(path).coded(number)

    def signatures(self, rows: list[Row]) -> np.ndarray:
        codes = np.zeros((len(rows), WIDTH), np.uint8)
        by_part = defaultdict(list)
        for position, row in enumerate(rows):
            path, number, _ = self._places[row.name]
            by_part[path].append((position, number))
        with tracking("Comparing", len(rows)) as advance:
            for path, places in by_part.items():
                clips = Clips.of(self._file(path))
                for batch in np.array_split(places, len(places) // 256 + 1):
                    positions, numbers = batch.T
                    codes[positions] = signatures(clips[numbers])
                    advance(len(batch))
        return codes

    def _file(self, path: Path) -> ClipFile:
        if path not in self._open:
            if len(self._open) >= 32:  # a large set has more parts than a process may open
                self._open.pop(next(iter(self._open))).close()
            self._open[path] = ClipFile(path)
        return self._open[path]

    def closing_after(self, clips: Iterable[CodedClip]) -> Iterator[CodedClip]:
        """Windows cannot replace the old store while it is open."""
        yield from clips
        self.close()

    def close(self) -> None:
        for file in filter(None, [self.finished, *self._open.values()]):
            file.close()

    def _is_done(self, job: Job, rows: list[Row]) -> bool:
        if all(row.name in self._places for row in rows):
            with suppress(OSError):
                return digests(job) == [self._places[row.name][2] for row in rows]
        return False

    def decode(self, rows: list[Row], workers: int | None, stall_seconds: float) -> None:
        by_file = rows_by_file(rows)
        jobs = [Job(path, [row.span for row in listed]) for path, listed in by_file.items()]
        jobs = [job for job in jobs if not self._is_done(job, by_file[job.path])]
        if done := len(by_file) - len(jobs):
            say(f"{done} of {len(by_file)} files are already decoded.")
        batch: list[CodedClip] = []
        size, saved = 0, time.monotonic()
        with (
            tracking("Decoding", len(by_file), done) as advance,
            closing(run_jobs(jobs, self._settings, workers, stall_seconds)) as results,
        ):
            for job, outcomes in zip(jobs, results, strict=True):
                for row, outcome in zip(by_file[job.path], outcomes, strict=True):
                    if outcome.clip:
                        batch.append(replace(outcome.clip, name=row.name))
                        size += sum(map(len, outcome.clip.blobs))
                        self.clamped.update([row.name] * outcome.clamped)
                    elif self.finished and row.name in self.finished.names:
                        say(f"{row.name} can no longer be read ({outcome.cause}); the stored clip is kept.")
                    else:
                        self.unreadable[row.name] = outcome.cause
                advance(1)
                if job is jobs[-1] or size > PART_BYTES or time.monotonic() - saved > PART_SECONDS:
                    self._save_part(batch)
                    batch, size, saved = [], 0, time.monotonic()

    def _save_part(self, clips: list[CodedClip]) -> None:
        if clips:
            self._folder.mkdir(exist_ok=True)
            path = self._folder / f"part-{time.time_ns()}.h5"
            clamped = [clip.name for clip in clips if clip.name in self.clamped]
            write_clips(path, clips, {"settings": asdict(self._settings), "clamped": clamped})
            with closing(ClipFile(path)) as part:
                self._adopt(part)
