"""Kinetics, from the official CSV files or from vCLIMB's task files."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from vidcl.data.manifest import WHOLE, Manifest, Row, Span
from vidcl.data.sources.finding import VideoIndex, listed_stem
from vidcl.data.sources.tables import read_tables
from vidcl.data.sources.vclimb import is_task_file, read_task_file

_ID_LENGTH = 11
_COLUMNS = ("label", "youtube_id", "time_start", "time_end", "split")


def read(videos: Path, annotations: Sequence[Path]) -> Manifest:
    index, rows = VideoIndex(videos), []
    if is_task_file(annotations[0]):
        listed = read_task_file(annotations[0], str)
        for split, label, entry in listed.items:
            stem = listed_stem(entry)
            rows.append(Row(stem, label, split, stem[:_ID_LENGTH], index.find(stem, label=label)))
        return Manifest("kinetics", listed.split_name, listed.classes, rows, listed.tasks)
    notes, required = Counter[str](), {column: [column] for column in _COLUMNS}
    for line in (line for path in annotations for table in read_tables(path, required, notes) for line in table.lines):
        for column in _COLUMNS:
            line.required(column)
        video, start, end = line.text("youtube_id"), line.seconds("time_start") or 0, line.seconds("time_end") or 0
        name = f"{video}_{int(start):06d}_{int(end):06d}"  # as the official downloader names a cut clip
        cut = index.find(name)
        span = WHOLE if cut else Span(start, end, maybe_cut=True)
        rows.append(Row(name, line.text("label"), line.split(), video, cut or index.find(video), span))
    first = list({row.name: row for row in reversed(rows)}.values())[::-1]
    notes["clips listed again, read once"] = len(rows) - len(first)
    return Manifest("kinetics", "official", sorted({row.label for row in first}), first, notes=notes)
