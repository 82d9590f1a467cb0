"""An evaluation as one HTML page that needs no other file, with pictures of the wrong clips."""

import base64
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from vidcl.api.evaluation import Evaluation, Mistake
from vidcl.data.codecs import CodedClip, encode_frame
from vidcl.data.decoding.jobs import Job, Settings
from vidcl.data.decoding.pool import run_jobs
from vidcl.data.manifest import Span
from vidcl.data.source import ClipList
from vidcl.errors import InputError
from vidcl.files import write_text
from vidcl.progress import printable, tracking

PICTURED_MISTAKES = 200
OPEN_ROWS = 12  # of a list; the others are folded away
MOST_ROWS = 5000
_PICTURES = Settings(frames=6, short_side=128, lossless=True)
_QUALITY = 70


@dataclass
class _Strip:
    mistake: Mistake
    pictures: list[str] = field(default_factory=list)  # JPEG files, in base64
    cause: str = "it was given in memory"  # why there are none


def check_page_path(path: Path) -> None:
    """Asking for the extension keeps a mistyped command from writing over a list or a video."""
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise InputError(f"{path}: the page needs the name of a file that ends in .html.")


def write_page(evaluation: Evaluation, path: str | Path) -> None:
    """Write the accuracy, the classes, the confusions and the wrong clips into one HTML file.

    Args:
        evaluation: what `Learner.evaluate` returned. Its surest mistakes are decoded again, for their pictures.
        path: the file to write, ending in .html.
    """
    path = Path(path)
    check_page_path(path)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["printable"] = printable
    page = templates.get_template("evaluation_page.html").render(
        evaluation=evaluation,
        classes=sorted(evaluation.per_class.items(), key=lambda item: item[1]),
        confusions=evaluation.confusions,
        strips=_strips(evaluation.mistakes[:PICTURED_MISTAKES]),
        open_rows=OPEN_ROWS,
        most_rows=MOST_ROWS,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    write_text(path, page)


def _strips(mistakes: list[Mistake]) -> list[_Strip]:
    """A file is decoded once for all its segments."""
    strips, by_file = [_Strip(mistake) for mistake in mistakes], defaultdict[str, list[_Strip]](list)
    for strip in strips:
        if strip.mistake.path is not None:
            by_file[strip.mistake.path].append(strip)
    jobs = [
        Job(Path(file), [Span(strip.mistake.start or 0.0, strip.mistake.end) for strip in own])
        for file, own in by_file.items()
    ]
    with tracking("Picturing", len(jobs)) as advance, closing(run_jobs(jobs, _PICTURES)) as results:
        for own, outcomes in zip(by_file.values(), results, strict=True):
            for strip, outcome in zip(own, outcomes, strict=True):
                strip.pictures, strip.cause = _pictures(outcome.clip) if outcome.clip else [], outcome.cause
            advance(1)
    return strips


def _pictures(clip: CodedClip) -> list[str]:
    frames = ClipList([clip]).decode(0, np.arange(clip.frames))
    return [base64.b64encode(encode_frame(frame, "jpeg", _QUALITY)).decode() for frame in frames]
