"""CVAT's XML exports, "for images" and "for video", of a job, a task or a project."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree.ElementTree import Element

from vidcl.data.decoding.kinds import is_video
from vidcl.data.manifest import Manifest, Span
from vidcl.data.sources.columns import names_a_label
from vidcl.data.sources.exports.entries import Entry, manifest_of, timeline_of
from vidcl.data.sources.exports.matching import match_files, path_in
from vidcl.data.sources.exports.stretches import Stretch, with_one_label
from vidcl.data.sources.exports.xml_files import read_xml
from vidcl.data.sources.finding import list_folder
from vidcl.errors import InputError

_VIDEO_FRAME = re.compile(r"frame_\d+")  # an image's name has an extension
_UNSET = ("", "__undefined__")


@dataclass
class _Media:
    """An image, or the video of a task, with what is marked on it."""

    path: str
    subset: str
    frames: range | None = None  # those of a video that the task shows
    offset: int = 0  # what a project's export adds to their numbers
    tags: list[Stretch] = field(default_factory=list)
    shapes: list[Stretch] = field(default_factory=list)

    @property
    def step(self) -> int:
        return self.frames.step if self.frames else 1


def read_cvat(export: Path, known: Sequence[str] = ()) -> Manifest:
    """Tags give the labels. An export without tags is read by its tracks and shapes."""
    root, notes = read_xml(export), Counter[str]()
    if root.tag != "annotations":
        raise InputError(f"{export} is not a CVAT export, whose outermost element is <annotations>.")
    reader = _Reader(export, root, notes)
    media = reader.read()
    if not any(each.tags or each.shapes for each in media):
        raise InputError(f"{export} holds no labels. 'CVAT for video' leaves tags out; export as 'CVAT for images'.")
    by_tags = any(each.tags for each in media)
    if by_tags:
        notes["files whose boxes and other shapes are ignored, as there are tags"] = sum(bool(m.shapes) for m in media)
    stretches = with_one_label(export, (each.tags if by_tags else each.shapes for each in media), notes)
    if not by_tags:
        notes["boxes and tracks, each read as a label of the whole picture"] = sum(map(len, stretches))
    notes["files without a label, skipped"] = sum(not (each.tags if by_tags else each.shapes) for each in media)
    files, entries = match_files(export.parent, (each.path for each in media), notes), list[Entry]()
    for each, own in zip(media, stretches, strict=True):
        if own and each.frames is not None:
            entries += _video_entries(export, each, own, files.get(each.path), notes)
        else:
            entries += [Entry(each.path, stretch.label, subset=each.subset) for stretch in own]
    return manifest_of(export, entries, files, known, notes)


def _video_entries(
    export: Path, video: _Media, stretches: list[Stretch], file: Path | None, notes: Counter[str]
) -> Iterator[Entry]:
    """CVAT counts the frames of the file, so their own time stamps are right at a variable frame rate too."""
    timeline, frames = timeline_of(file), video.frames
    assert frames is not None
    if timeline is None:
        yield Entry(video.path, stretches[0].label, subset=video.subset)
        return
    times = timeline.times.round(6).tolist()
    if frames[-1] >= len(times):
        raise InputError(
            f"{export} counts at least {frames[-1] + 1} frames in '{video.path}', and {file} has {len(times)}. "
            "Frame numbers hold only for the very file that was labelled."
        )
    if [(tag.first, tag.stop) for tag in video.tags] == [(frames.start, frames.start + frames.step)]:
        notes["videos with one tag, on the first frame, read as a label of the whole task"] += 1
        stretches = [stretches[0]._replace(stop=frames[-1] + frames.step)]
    for label, first, stop in stretches:
        notes["labels on a single frame, read as still pictures"] += int(stop - first == 1 and len(times) > 1)
        yield Entry(video.path, label, Span(times[first], times[stop] if stop < len(times) else None), video.subset)


class _Reader:
    def __init__(self, export: Path, root: Element, notes: Counter[str]) -> None:
        self._export, self._root, self._notes = export, root, notes
        tasks = root.findall("meta/project/tasks/task") or root.findall("meta/task") or root.findall("meta/job")
        self._tasks = {_text(task, "id"): task for task in tasks}
        self._videos: dict[str, _Media] = {}
        self._offsets = self._project_offsets()
        self._attributes_read: set[str] = set()

    def read(self) -> list[_Media]:
        images = []
        for element in self._root:
            if element.tag == "image" and not _VIDEO_FRAME.fullmatch(element.get("name", "")):
                images.append(self._image(element))
            elif element.tag in ("image", "tag"):
                self._add_frame(element)
            elif element.tag == "track":
                self._add_track(element)
        for name in sorted(self._attributes_read):
            self._notes[f"attribute read as the label: '{name}'"] = 1
        return images + list(self._videos.values())

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._export}: {problem}.")

    def _number(self, text: str | None, what: str) -> int:
        if not re.fullmatch(r"[0-9]{1,12}", (text or "").strip()):
            raise self._error(f"{what} is {text or ''!r}, not a frame number")
        return int(text or 0)

    def _frames(self, task: Element) -> range:
        """The frames of its video that a task shows."""
        start = self._number(_text(task, "start_frame") or "0", "start_frame")
        every = re.search(r"step\s*=\s*([1-9][0-9]{0,8})", _text(task, "frame_filter"))
        step = int(every[1]) if every else 1
        return range(start, start + step * self._number(_text(task, "size"), "a task's size"), step)

    def _project_offsets(self) -> dict[str, int]:
        """A project's export numbers the frames of a subset through, from one task to the next."""
        offsets, reached = {}, Counter[str]()
        for number, task in self._tasks.items():
            offsets[number] = reached[_text(task, "subset")]
            if len(self._tasks) > 1:
                reached[_text(task, "subset")] += self._frames(task).stop
        return offsets

    def _task_number(self, element: Element) -> str:
        number = next(iter(self._tasks)) if len(self._tasks) == 1 else element.get("task_id", "")
        if number not in self._tasks:
            raise self._error(f"<meta> does not describe the task of a <{element.tag}>, so its video is unknown")
        return number

    def _video(self, element: Element) -> _Media:
        number = self._task_number(element)
        if number not in self._videos:
            task = self._tasks[number]
            if _text(task, "mode") == "annotation":
                raise self._error("it does not name the images of its task. Export it as 'CVAT for images'")
            path = _text(task, "source") or _text(self._root, "meta/source") or self._unnamed_video(task)
            self._videos[number] = _Media(
                path_in(path), _text(task, "subset"), self._frames(task), self._offsets[number]
            )
        return self._videos[number]

    def _unnamed_video(self, task: Element) -> str:
        """A job's export does not name its video, and nor did a project's in early versions."""
        if len(self._tasks) > 1:
            return _text(task, "name")
        videos = list(filter(is_video, list_folder(self._export.parent)[1]))
        namesakes = [video for video in videos if video.stem in (self._export.stem, Path(_text(task, "name")).stem)]
        if len(namesakes or videos) != 1:
            raise self._error("it does not name its video. Put it beside the video, under the video's name with .xml")
        return (namesakes or videos)[0].name

    def _frame(self, video: _Media, text: str | None) -> int:
        frame = self._number(text, "a frame") - video.offset
        if frame not in (video.frames or ()):
            raise self._error(
                f"frame {text} is not one of its task's, in '{video.path}'. If tasks were removed from the export, or "
                "it comes from another program, export the task by itself"
            )
        return frame

    def _label(self, marked: Element, shape: Element) -> str:
        """Actions are often an attribute of a box that is itself labelled `person`. Empty where that is not set."""
        for attribute in shape.iterfind("attribute"):
            name, value = attribute.get("name", ""), (attribute.text or "").strip()
            if names_a_label(name) and value not in ("true", "false"):
                self._attributes_read.add(name)
                return "" if value in _UNSET else value
        return marked.get("label", "").strip()

    def _mark(self, media: _Media, elements: Sequence[Element], first: int, stop: int) -> None:
        for element in elements:
            if label := self._label(element, element):
                (media.tags if element.tag == "tag" else media.shapes).append(Stretch(label, first, stop))

    def _image(self, element: Element) -> _Media:
        if not element.get("name"):
            raise self._error("an <image> has no name")
        subset = element.get("subset", "")
        # A project's export saves its images in a folder for each subset.
        image = _Media(path_in(f"{subset}/{element.get('name')}" if subset else element.get("name", "")), subset)
        if len(self._tasks) == 1 and not subset:
            image.subset = _text(self._tasks[self._task_number(element)], "subset")
        self._mark(image, list(element), 0, 1)
        return image

    def _add_frame(self, element: Element) -> None:
        video, is_tag = self._video(element), element.tag == "tag"
        if is_tag or len(element):
            frame = self._frame(video, element.get("frame" if is_tag else "id"))
            self._mark(video, [element] if is_tag else list(element), frame, frame + video.step)

    def _add_track(self, track: Element) -> None:
        """A shape lasts until the track's next one. Those that are outside mark where the object has left."""
        video = self._video(track)
        shapes = {self._number(shape.get("frame"), "a frame"): shape for shape in track if shape.tag != "attribute"}
        numbers = sorted(shapes)
        for number, following in zip(numbers, [*numbers[1:], None], strict=False):
            if not _is_outside(shapes[number]) and (label := self._label(track, shapes[number])):
                first = self._frame(video, str(number))
                video.shapes.append(Stretch(label, first, first + (following - number if following else video.step)))


def _text(element: Element, child: str) -> str:
    return element.findtext(child, "").strip()


def _is_outside(shape: Element) -> bool:
    """A skeleton has left when all its points have."""
    parts = shape.findall("points") if shape.tag == "skeleton" else []
    return shape.get("outside") == "1" or (bool(parts) and all(part.get("outside") == "1" for part in parts))
