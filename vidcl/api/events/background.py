"""The class of everything that is no event, and learning it from the stretches that a list leaves unlabelled."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median

import numpy as np

from vidcl.data.decoding.jobs import file_duration
from vidcl.data.manifest import WHOLE, Manifest, Row, Span, rows_by_file
from vidcl.data.sources.naming import claim_name
from vidcl.errors import InputError

BACKGROUND = "background"
MARGIN_SECONDS = 0.5  # kept clear of each segment, whose edges are seldom exact
LEAST_SECONDS, MOST_SECONDS = 1.0, 8.0  # of a clip. Within these, it is as long as a typical segment.
# A long stretch is much the same throughout. It gives its ends, its middle, and one more clip in so many seconds.
CLIPS_A_STRETCH, SECONDS_A_CLIP = 3, 120


def is_background(label: str) -> bool:
    return label.casefold() == BACKGROUND


def rows_by_video(rows: Sequence[Row]) -> dict[Path, list[Row]]:
    """All the segments of each video, even where a list spells its path in two ways."""
    videos: dict[Path, list[Row]] = {}
    for path, own in rows_by_file(rows).items():
        videos.setdefault(path.resolve(), []).extend(own)
    return videos


def with_background(manifest: Manifest, known: Sequence[str] = ()) -> Manifest:
    """The manifest with more rows: clips of the class `background` from between and around each video's segments."""
    lengths = [row.span.end - row.span.start for row in manifest.rows if row.span.end is not None]
    if all(row.span == WHOLE for row in manifest.rows):
        raise InputError("Background is taken from between segments, so it needs a list with a start and an end.")
    label = next(filter(is_background, [*known, *manifest.classes]), BACKGROUND)
    length = min(max(median(lengths or [MOST_SECONDS]), LEAST_SECONDS), MOST_SECONDS)
    taken, added = {row.name for row in manifest.rows}, []
    for path, rows in rows_by_video(manifest.rows).items():
        for neighbour, start, end in _unlabelled(path, rows):
            for span in _clips(start, end, length):
                name = claim_name(f"{neighbour.name.rsplit('#', 1)[0]}#{span.start}-{span.end}", taken)
                added.append(replace(neighbour, name=name, label=label, span=span))
    notes = manifest.notes + Counter({"clips of unlabelled stretches, taken as background": len(added)})
    if not added:
        notes["list without an unlabelled stretch of a second or more, so no background was taken"] = 1
    classes = sorted({*manifest.classes, *(row.label for row in added)})
    return replace(manifest, classes=classes, rows=[*manifest.rows, *added], notes=notes)


def _unlabelled(path: Path, rows: list[Row]) -> Iterator[tuple[Row, float, float]]:
    """Each stretch, with a segment beside it whose split and group it shares. None lies between two splits."""
    if any(row.span == WHOLE for row in rows):
        return
    try:
        duration = file_duration(path) or 0.0
    except (InputError, OSError):  # decoding names what is wrong with it
        return
    rows = sorted(rows, key=lambda row: row.span.start)
    before, free = rows[0], 0.0
    for row in rows:
        if row.split == before.split:
            yield row, free, min(row.span.start - MARGIN_SECONDS, duration)
        if (end := (row.span.end or duration) + MARGIN_SECONDS) > free:
            before, free = row, end
    yield before, free, duration


def _clips(start: float, end: float, length: float) -> list[Span]:
    room = end - start
    if room < LEAST_SECONDS:
        return []
    length = min(length, room)
    starts = np.linspace(start, end - length, min(int(room / length), CLIPS_A_STRETCH + int(room / SECONDS_A_CLIP)))
    return [Span(round(first, 3), round(first + length, 3)) for first in starts.tolist()]
