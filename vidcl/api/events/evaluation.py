"""How well a model finds the events that a list of segments marks."""

from collections import Counter, defaultdict
from dataclasses import astuple, dataclass
from math import inf
from pathlib import Path

from vidcl.api import intake
from vidcl.api.events import scoring
from vidcl.api.events.background import is_background, rows_by_video
from vidcl.api.events.detection import Detector
from vidcl.api.events.scoring import IOUS, USUAL_IOU, Segment
from vidcl.api.events.settings import Detecting
from vidcl.data.decoding.jobs import file_duration
from vidcl.data.manifest import Row
from vidcl.data.sources.own import read_labelled
from vidcl.engine.state import State
from vidcl.errors import InputError
from vidcl.progress import tracking, with_causes


@dataclass(frozen=True)
class EventScores:
    """Measures are per cent. An event is right when it has a segment's label and an IoU with it of 0.5 or more."""

    videos: int
    segments: int
    events: int
    precision: float
    recall: float
    f1: float
    per_class: dict[str, float]  # F1
    map_by_iou: dict[str, float]  # the mean over classes of the average precision, when that IoU is asked for
    seen_in_training: int  # segments left out, with the events in them, because the model has learnt from them
    other_classes: dict[str, int]  # segments of classes that the model lacks, where any event is wrong
    skipped: dict[str, str]  # video -> cause
    notes: dict[str, int]


def evaluate_events(state: State, data: Path, settings: Detecting) -> EventScores:
    """Search each video that has segments of the test split, else of the val split, else any."""
    detector, manifest = Detector(state, settings), read_labelled(data, state.classes)
    rows = intake.of_splits(manifest.rows, "test") or intake.of_splits(manifest.rows, "val") or manifest.rows
    fresh = {row.name for row in _unlearnt(state, intake.identified(rows))}
    skipped = {row.name.rsplit("#", 1)[0]: "no such file" for row in rows if not row.path}
    by_file = {path: own for path, own in rows_by_video(manifest.rows).items() if fresh & {row.name for row in own}}
    found, truth, videos = list[Segment](), list[Segment](), 0
    with tracking("Searching videos", len(by_file), visible=len(by_file) > 1) as advance:
        for path, own in by_file.items():
            try:
                events = list(detector.events(path, show_progress=len(by_file) == 1))
                duration = file_duration(path) or inf
            except (InputError, OSError) as error:
                skipped[str(path)] = str(error).removeprefix(f"{path}: ").removesuffix(".")
            else:
                left_out = [_segment(row, path, duration) for row in own if row.name not in fresh]
                claimed = (Segment(str(path), *astuple(event)) for event in events)
                found += [event for event in claimed if not _lies_in(event, left_out)]
                truth += [_segment(row, path, duration) for row in own if row.name in fresh]
                videos += 1
            advance(1)
    notes = manifest.notes + Counter({"segments past their video's end": sum(s.end <= s.start for s in truth)})
    truth = [segment for segment in truth if segment.end > segment.start and not is_background(segment.label)]
    others = Counter(segment.label for segment in truth if segment.label not in state.classes)
    if not (truth := [segment for segment in truth if segment.label not in others]):
        raise InputError(with_causes("No readable segment is of a class of this model and new to it.", skipped))
    claims = scoring.hits(found, truth, USUAL_IOU)
    return EventScores(
        videos=videos,
        segments=len(truth),
        events=len(found),
        precision=100 * int(claims.sum()) / max(len(found), 1),
        recall=100 * int(claims.sum()) / len(truth),
        f1=100 * scoring.f1(claims, len(truth)),
        per_class=_f1_by_class(found, truth, state.classes),
        map_by_iou={f"{least:g}": 100 * scoring.mean_average_precision(found, truth, least) for least in IOUS},
        seen_in_training=len(rows) - len(fresh),
        other_classes=dict(others),
        skipped=skipped,
        notes=dict(notes),
    )


def _unlearnt(state: State, rows: list[Row]) -> list[Row]:
    """Those that the model has learnt neither as they are, nor for the most part within other segments."""
    labels, learnt = state.ledger.names_by_digest(), defaultdict[int, list[Segment]](list)
    for digest, origin in state.ledger.origins.items():
        if origin.file_digest and digest in labels:
            learnt[origin.file_digest].append(Segment("", "", origin.start or 0.0, origin.end or inf))
    unseen = (row for row in rows if row.digest not in labels)
    return [row for row in unseen if not _lies_in(_segment(row, Path(), inf), learnt[row.file_digest])]


def _segment(row: Row, path: Path, duration: float) -> Segment:
    return Segment(str(path), row.label, row.span.start, min(row.span.end or duration, duration))


def _lies_in(event: Segment, segments: list[Segment]) -> bool:
    return sum(scoring.overlap(event, segment) for segment in segments) > (event.end - event.start) / 2


def _f1_by_class(found: list[Segment], truth: list[Segment], classes: list[str]) -> dict[str, float]:
    scores = {}
    for label in classes:
        events, own = scoring.of_class(found, label), scoring.of_class(truth, label)
        if events or own:
            scores[label] = 100 * scoring.f1(scoring.hits(events, own, USUAL_IOU), len(own))
    return scores
