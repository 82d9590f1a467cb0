"""ActivityNet, from the official JSON or from vCLIMB's task files, trimmed or untrimmed."""

import json
import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from vidcl.data.manifest import Manifest, Row, Span
from vidcl.data.sources.finding import VideoIndex
from vidcl.data.sources.vclimb import is_task_file, read_task_file
from vidcl.errors import InputError
from vidcl.files import read_text

_SUBSETS = {"training": "train", "validation": "val"}
_ID_LENGTH = 11  # a YouTube id may itself begin with "v_"
# vCLIMB drops segments of fewer than 8 frames, counted at 30 frames a second.
_RATE, _LEAST_FRAMES = 30, 8


@dataclass(frozen=True)
class Segment:
    split: str
    label: str
    video: str
    start: float
    end: float

    def __post_init__(self) -> None:
        if not (isinstance(self.label, str) and math.isfinite(self.start + self.end)):
            raise ValueError(f"a bad label or time for {self.video}")


def _video_id(name: str) -> str:
    return name.removeprefix("v_") if len(name) != _ID_LENGTH else name


def _read_annotations(path: Path) -> tuple[Manifest, list[Segment]]:
    try:
        if is_task_file(path):
            listed = read_task_file(path, dict)
            segments = [
                Segment(split, label, _video_id(item["filename"]), float(item["t_start"]), float(item["t_end"]))
                for split, label, item in listed.items
            ]
            return Manifest("activitynet", listed.split_name, listed.classes, [], listed.tasks), segments
        segments = [
            Segment(_SUBSETS[video["subset"]], note["label"], _video_id(name), *map(float, note["segment"]))
            for name, video in json.loads(read_text(path))["database"].items()
            if video["subset"] in _SUBSETS
            for note in video["annotations"]
        ]
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"{path} is not an ActivityNet annotation file ({type(error).__name__}: {error}).") from error
    return Manifest("activitynet", "official", sorted({segment.label for segment in segments}), []), segments


def read(videos: Path, annotations: Path, untrimmed: bool = False) -> Manifest:
    manifest, segments = _read_annotations(annotations)
    manifest.split_name += ", untrimmed" if untrimmed else ", trimmed"
    index, by_video = VideoIndex(videos), defaultdict(list)
    for segment in segments:
        by_video[segment.split, segment.video].append(segment)
    for (split, video), parts in by_video.items():
        path = index.find(f"v_{video}", video)
        if not untrimmed:
            for number, part in enumerate(parts):
                if round(part.end * _RATE) - round(part.start * _RATE) < _LEAST_FRAMES:
                    reason = "of zero length" if part.end <= part.start else f"shorter than {_LEAST_FRAMES} frames"
                    manifest.notes[f"segments {reason}, skipped"] += 1
                else:
                    span = Span(max(part.start, 0), part.end)
                    manifest.rows.append(Row(f"v_{video}#{number}", part.label, split, video, path, span))
        elif len({part.label for part in parts}) > 1:
            manifest.notes["videos with several labels, skipped"] += 1
        elif all(part.end <= part.start for part in parts):
            manifest.notes["videos whose segments all have zero length, skipped"] += 1
        else:
            manifest.rows.append(Row(f"v_{video}", parts[0].label, split, video, path))
    return manifest
