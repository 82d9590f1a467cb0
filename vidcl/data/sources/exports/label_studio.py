"""Label Studio's JSON and JSON-MIN exports: which answers are the labels, and of which part of which file."""

import html
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element

from vidcl.data.decoding.kinds import is_image, is_video
from vidcl.data.manifest import WHOLE, Manifest, Span
from vidcl.data.sources.columns import names_a_label
from vidcl.data.sources.exports.entries import Entry, manifest_of, timeline_of
from vidcl.data.sources.exports.label_studio_rates import Counted, check_own_rates, own_rate, stated_rate
from vidcl.data.sources.exports.label_studio_tasks import Annotation, Answer, Task, read_tasks
from vidcl.data.sources.exports.matching import match_files, path_in
from vidcl.data.sources.exports.stretches import Stretch, with_one_label
from vidcl.data.sources.exports.xml_files import read_xml
from vidcl.data.sources.searching import is_media
from vidcl.errors import InputError

_PLAYER_SOURCE = re.compile(r"""\bsrc=(["'])(.*?)\1""")  # older projects show a video through HTML
_PLAYED_PART = re.compile(r"#t=(\d+(?:\.\d+)?)?(?:,(\d+(?:\.\d+)?))?$")
_MEDIA_KEYS = ("video", "video_url", "image")  # as the templates call them
_TO_THE_END = 10**12


@dataclass
class _Labelled:
    task: Task
    path: str
    played: Span  # the part of the video that the player showed
    answers: list[Answer]
    in_frames: list[Stretch] = field(default_factory=list)

    def entry(self, label: str, span: Span) -> Entry:
        data = self.task.data
        subset, group = data.get("split") or data.get("subset"), data.get("group")
        return Entry(self.path, label, span, str(subset or ""), "" if group is None else str(group))


def read_label_studio(export: Path, known: Sequence[str] = ()) -> Manifest:
    """Only annotations give labels: drafts and a model's predictions do not."""
    notes, tasks, config = Counter[str](), read_tasks(export), _read_config(export)
    controls = _choose_controls(export, tasks, config, notes)
    items = [_Labelled(task, *_media(task), _agreed_answers(task, controls, notes)) for task in tasks]
    if unnamed := next((item for item in items if item.answers and not item.path), None):
        raise InputError(f"{unnamed.task.place}: its data names no video or image.")
    files = match_files(export.parent, (item.path for item in items), notes)
    shapes = with_one_label(export, (_in_view(item.answers) for item in items), notes)
    notes["boxes and tracks, each read as a label of the whole picture"] = sum(map(len, shapes))
    entries = list[Entry]()
    for item, in_view in zip(items, shapes, strict=True):
        entries += _choices_and_seconds(item)
        item.in_frames = list(_ranges(item))
        if any(answer.sequence for answer in item.answers):
            item.in_frames += in_view
        else:
            entries += [item.entry(stretch.label, item.played) for stretch in in_view]
    entries += _timed(export, [item for item in items if item.in_frames], files, config, notes)
    return manifest_of(export, entries, files, known, notes)


def _read_config(export: Path) -> Element | None:
    """The project's labelling config, if the user has saved it beside the export."""
    path = export.with_suffix(".xml")
    config = read_xml(path) if path.is_file() else None
    return None if config is None or config.tag == "annotations" else config  # that is CVAT's export


def _choose_controls(export: Path, tasks: list[Task], config: Element | None, notes: Counter[str]) -> set[str]:
    """A project may ask several questions, of which one is the class. Boxes count only where there is nothing else."""
    annotations = [annotation.answers for task in tasks for annotation in task.annotations]
    answers = [answer for answers in annotations for answer in answers]
    asked = {answer.control for answer in answers}
    in_config = set() if config is None else {element.get("name") for element in config.iter()}
    allowed = (asked & in_config) or asked
    of_segments, of_wholes = (
        {answer.control for answer in answers if answer.kind == kind and answer.control in allowed}
        for kind in ("segment", "whole")
    )
    # A choice about a segment only adds detail to the segment's label.
    of_segments = {a.control for a in answers if a.control in of_segments and not a.is_choice} or of_segments
    used_together = [{answer.control for answer in answers} for answers in annotations]
    if any(used & of_segments and used & (of_wholes - of_segments) for used in used_together):
        of_wholes = set()  # such choices describe the recording, and are no classes beside those of its segments
    chosen = _the_class(export, of_segments) | _the_class(export, of_wholes) or allowed
    for control in sorted(asked - chosen):
        notes[f"question that is not read: '{control}'"] = 1
    return chosen


def _the_class(export: Path, controls: set[str]) -> set[str]:
    likely = {name for name in controls if names_a_label(name) or name == "choice"} or controls
    if len(likely) > 1:
        first, second, *_ = sorted(likely)
        raise InputError(
            f"{export}: both '{first}' and '{second}' could be the class. Save the project's labelling config as "
            f"{export.with_suffix('.xml')}, and leave only the question to learn in it."
        )
    return likely


def _agreed_answers(task: Task, controls: set[str], notes: Counter[str]) -> list[Answer]:
    """The ground truth, else the majority's choice. Segments never agree exactly, so of those the newest count."""
    given: list[tuple[Annotation, list[Answer]]] = []
    for annotation in sorted(task.annotations, key=lambda annotation: annotation.updated):
        if answers := [answer for answer in annotation.answers if answer.control in controls]:
            given.append((annotation, answers))
    opinions = [answers for annotation, answers in given if annotation.ground_truth] or [a for _, a in given]
    if not opinions:
        notes[f"tasks with {'only a prediction' if task.predicted else 'no label'}, skipped"] += 1
        return []
    if any(answer.kind != "whole" for answers in opinions for answer in answers):
        notes["tasks with several annotations, of which the newest is read"] += len(opinions) > 1
        return opinions[-1]
    votes = [frozenset(label for answer in answers for label in answer.labels) for answers in opinions]
    winner, count = Counter(votes).most_common(1)[0]
    if 2 * count <= len(votes):
        notes["tasks whose annotations disagree, with no majority, skipped"] += 1
        return []
    notes["tasks whose annotations disagree, read as their majority has it"] += count < len(votes)
    return opinions[votes.index(winner)]


def _media(task: Task) -> tuple[str, Span]:
    """The path of the task's video or image, and the part of it that was played. Empty if it has none."""
    addresses = {key: _address(value) for key, value in task.data.items() if isinstance(value, str)}
    paths = {key: path_in(_PLAYED_PART.sub("", address)) for key, address in addresses.items()}
    targets = {answer.target for annotation in task.annotations for answer in annotation.answers}
    keys = (
        [key for key, path in paths.items() if key in targets and is_media(Path(path))]
        or [key for key, path in paths.items() if is_video(Path(path))]
        or [key for key, path in paths.items() if is_image(Path(path))]
        or [key for key in paths if key in _MEDIA_KEYS]
    )
    if len({Path(paths[key]).name for key in keys}) > 1:  # another field may hold the name that it once had
        keys = [key for key in keys if key in _MEDIA_KEYS] or keys
    if len({Path(paths[key]).name for key in keys}) > 1:
        raise InputError(f"{task.place}: both '{keys[0]}' and '{keys[1]}' could be the file that was labelled.")
    if not keys:
        return "", WHOLE
    key = max(keys, key=lambda key: len(paths[key]))
    part = _PLAYED_PART.search(addresses[key])
    return paths[key], _span(task, float(part[1] or 0), float(part[2]) if part[2] else None) if part else WHOLE


def _address(value: str) -> str:
    source = _PLAYER_SOURCE.search(value) if value.lstrip().startswith("<") else None
    return html.unescape(source[2]) if source else value


def _span(task: Task, start: float, end: float | None) -> Span:
    if end is not None and end < start:
        raise InputError(f"{task.place}: a segment ends at {end:g}, before its start at {start:g}.")
    return Span(round(start, 6), None if end is None else round(end, 6))


def _in_view(answers: list[Answer]) -> Iterator[Stretch]:
    for answer in (answer for answer in answers if answer.kind == "shape"):
        keys = sorted(answer.sequence, key=lambda key: key.frame)
        stops = [key.frame for key in keys[1:]] + [answer.frames or _TO_THE_END]
        for label in answer.labels:
            if not keys:
                yield Stretch(label)
            for key, stop in zip(keys, stops, strict=False):
                yield Stretch(label, max(key.frame - 1, 0), stop if key.enabled else key.frame)


def _choices_and_seconds(item: _Labelled) -> Iterator[Entry]:
    for answer in item.answers:
        if answer.kind == "whole" or answer.seconds:
            span = _span(item.task, answer.seconds.start, answer.seconds.end) if answer.seconds else item.played
            yield from (item.entry(label, span) for label in answer.labels)


def _ranges(item: _Labelled) -> Iterator[Stretch]:
    for answer in item.answers:
        for frames in answer.ranges:
            first, last = sorted([frames.start, frames.end])
            yield from (Stretch(label, max(first - 1, 0), last) for label in answer.labels)


def _timed(
    export: Path, items: list[_Labelled], files: dict[str, Path], config: Element | None, notes: Counter[str]
) -> Iterator[Entry]:
    """The entries of the labels that count frames."""
    unstated = []
    for item in items:
        rate = stated_rate(item.task, config)
        if rate is None and (timeline := timeline_of(files.get(item.path))):
            last_frame = max(first + 1 if stop == _TO_THE_END else stop for _, first, stop in item.in_frames)
            unstated.append(Counted(item.path, timeline, last_frame))
            rate = own_rate(timeline)
        if rate is None:
            yield item.entry(item.in_frames[0].label, WHOLE)  # to be reported as missing or unreadable
            continue
        for label, first, stop in item.in_frames:
            yield item.entry(label, _span(item.task, first / rate, None if stop == _TO_THE_END else stop / rate))
    if unstated:
        check_own_rates(export, unstated)
        advice = f"if the labelling config has another, save it as {export.with_suffix('.xml').name}"
        notes[f"videos timed at their own frame rate; {advice}"] = len(unstated)
