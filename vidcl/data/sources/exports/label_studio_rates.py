"""The rate at which Label Studio counted a video's frames.

It counts time at the `frameRate` of the labelling config, whatever the video's own rate is, and exports leave that
number out. A wrong guess would shift every label, so the video's own rate is taken only where the labels bear it out.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

from vidcl.data.decoding.timeline import Timeline
from vidcl.data.sources.exports.label_studio_tasks import Task
from vidcl.data.sources.tables import heading_words
from vidcl.errors import InputError

DEFAULT_RATE = 24.0
_CUSTOMARY_RATES = (DEFAULT_RATE, 25.0, 30.0)  # left in a config from its template
_RATE_KEYS = ("fps", "framerate", "frame_rate", "video_fps")
_SAME_WITHIN = 0.02
_HARMLESS_SECONDS = 0.5


def stated_rate(task: Task, config: Element | None) -> float | None:
    """By the labelling config, by the boxes of the task, or by its data."""
    video = None if config is None else next(config.iter("Video"), None)
    if video is not None:
        stated = {key.lower(): value for key, value in video.items()}.get("framerate", str(DEFAULT_RATE))
        return _as_rate(task, task.data.get(stated[1:]) if stated.startswith("$") else stated)
    in_data = (value for key, value in task.data.items() if heading_words(key) in _RATE_KEYS and value)
    rate = next(_rates_of_boxes(task), None) or next(in_data, None)
    return None if rate is None else _as_rate(task, rate)


def _rates_of_boxes(task: Task) -> Iterator[float]:
    for answer in (answer for annotation in task.annotations for answer in annotation.answers):
        yield from (round(key.frame / key.time, 3) for key in reversed(answer.sequence) if key.time)
        if answer.frames and answer.duration:
            yield answer.frames / answer.duration


def _as_rate(task: Task, value: object) -> float:
    try:
        rate = float(str(value))
    except ValueError:
        rate = 0
    if not 0.001 <= rate <= 10_000:
        raise InputError(f"{task.place}: the frame rate {value!r} is not a number of frames a second.")
    return rate


@dataclass(frozen=True)
class Counted:
    """A video whose labels count frames at a rate that nothing states."""

    path: str
    timeline: Timeline
    last_frame: int

    def fits(self, rate: float) -> bool:
        """A browser plays to the end of the sound, which may be a little later."""
        return self.last_frame / rate <= self.timeline.duration + 1 / rate + 0.1


def own_rate(timeline: Timeline) -> float:
    return round(len(timeline.times) / timeline.end, 2) if timeline.end > 0 else DEFAULT_RATE


def check_own_rates(export: Path, videos: list[Counted]) -> None:
    """Refuse an export that may have been labelled at another rate than its videos have."""
    if doubt := _doubt(videos):
        raise InputError(
            f"{export} counts frames at the frameRate of its labelling config, which it does not state, and {doubt}. "
            f"Save the project's config (Settings, Labeling Interface, Code) as {export.with_suffix('.xml')}."
        )


def _doubt(videos: list[Counted]) -> str:
    rates = [own_rate(video.timeline) for video in videos]
    if max(rates) > min(rates) * (1 + _SAME_WITHIN):
        return f"its videos have from {min(rates):g} to {max(rates):g} frames a second"
    for video, rate in zip(videos, rates, strict=True):
        if not video.fits(rate):
            return f"at the {rate:g} frames a second of '{video.path}', its frame {video.last_frame} is past the end"
    rate, last_frame = min(rates), max(video.last_frame for video in videos)
    for other in _CUSTOMARY_RATES:
        matters = other < rate * (1 - _SAME_WITHIN) and last_frame / other - last_frame / rate > _HARMLESS_SECONDS
        if matters and all(video.fits(other) for video in videos):
            return f"its labels fit {other:g} frames a second as well as the videos' own {rate:g}"
    return ""
