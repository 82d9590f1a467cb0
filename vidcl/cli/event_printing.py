"""Events as text, JSON lines, CSV and WebVTT, a line at a time; and their scores."""

import csv
import html
import io
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from vidcl.cli.printing import CLASSES_LISTED, LISTED, capped, print_remarks, print_some
from vidcl.data.cells import inert
from vidcl.errors import InputError
from vidcl.progress import printable, say

if TYPE_CHECKING:
    from vidcl.api.events.detection import Event
    from vidcl.api.events.evaluation import EventScores


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02d}:{minutes % 60:02d}:{milliseconds / 1000:06.3f}"


def as_text(events: Iterable["Event"]) -> Iterator[str]:
    event = None
    for event in events:
        yield f"{_clock(event.start)[:-2]} - {_clock(event.end)[:-2]}  {event.score:4.0%}  {printable(event.label)}"
    if event is None:
        say("No events were found.")


def as_json_lines(events: Iterable["Event"]) -> Iterator[str]:
    return (json.dumps(asdict(event)) for event in events)


def as_csv(events: Iterable["Event"], path: str) -> Iterator[str]:
    """A list of segments, as `learn` reads it."""
    yield "path,label,start,end,score"
    for event in events:
        texts = (inert(text, mark=" ") for text in (path, event.label))  # `learn` strips a space again
        line = io.StringIO()
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow([*texts, event.start, event.end, event.score])
        yield line.getvalue().removesuffix("\r\n")


def as_webvtt(events: Iterable["Event"]) -> Iterator[str]:
    yield "WEBVTT"
    for event in events:
        yield f"\n{_clock(event.start)} --> {_clock(event.end)}\n{html.escape(printable(event.label), quote=False)}"


def print_event_scores(scores: "EventScores", limit: int | None = LISTED) -> None:
    print(f"F1 {scores.f1:.1f}% at an IoU of 0.5: precision {scores.precision:.1f}%, recall {scores.recall:.1f}%")
    print(f"{scores.events} events against {scores.segments} segments, in {scores.videos} videos")
    print_some((f"{f1:5.1f}% {name}" for name, f1 in scores.per_class.items()), limit and CLASSES_LISTED, "--all")
    print(f"mAP by IoU: {', '.join(f'{value:.1f}% at {iou}' for iou, value in scores.map_by_iou.items())}")
    if scores.seen_in_training:
        print(f"Left out, with their events: {scores.seen_in_training} segments that the model has learnt from")
    if scores.other_classes:
        counts = (f"{count} {name}" for name, count in scores.other_classes.items())
        print(f"Not looked for, as the model lacks their classes: {', '.join(capped(counts, limit))}")
    print_remarks(scores.notes, scores.skipped, limit)


def report_event_scores(scores: "EventScores", as_json: bool, limit: int | None) -> None:
    if as_json:
        print(json.dumps(asdict(scores)))
    else:
        print_event_scores(scores, limit)
    if scores.skipped:
        raise InputError(f"{len(scores.skipped)} videos could not be read, and their segments are not counted.")
