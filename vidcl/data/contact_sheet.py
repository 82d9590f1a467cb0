"""Pictures of stored clips."""

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from vidcl.data.clips import Clips
from vidcl.data.sampling import spread_frames

CELL = 72
CAPTION = 14
GAP = 6


def strip(clips: Clips, cells: int) -> Image.Image:
    """One row of pictures: a few frames each of the first videos, or the first images."""
    per_clip = min(max(clips.frame_counts), 4)
    shown = clips[: max(cells // per_clip, 1)]
    shown = shown.reduced([spread_frames(count, per_clip) for count in shown.frame_counts])
    row = Image.new("RGB", (len(shown) * (per_clip * CELL + GAP), CELL), "white")
    for number in range(len(shown)):
        for place, frame in enumerate(shown.decode(number)):
            picture = ImageOps.pad(Image.fromarray(frame), (CELL, CELL), color="white")
            row.paste(picture, (number * (per_clip * CELL + GAP) + place * CELL, 0))
    return row


def class_strips(clips: Clips, classes: list[str], cells: int, limit: int) -> list[tuple[str, int, Image.Image]]:
    """(name, clips, strip) for at most `limit` classes, spread over all of them."""
    labels = np.unique(clips.labels)
    members = {label: clips[clips.labels == label] for label in labels[spread_frames(len(labels), limit)]}
    return [(classes[label], len(own), strip(own, cells)) for label, own in members.items()]


def contact_sheet(clips: Clips, classes: list[str]) -> Image.Image:
    rows = class_strips(clips, classes, cells=16, limit=400)
    sheet = Image.new("RGB", (max(row.width for *_, row in rows), len(rows) * (CELL + CAPTION + GAP)), "white")
    for number, (name, count, row) in enumerate(rows):
        top = number * (CELL + CAPTION + GAP)
        ImageDraw.Draw(sheet).text((2, top + 1), f"{name} ({count})".encode(errors="replace").decode(), fill="black")
        sheet.paste(row, (0, top + CAPTION))
    return sheet
