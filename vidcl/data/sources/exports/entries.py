"""What the exports of all tools come to: labelled parts of files, and from them a manifest."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from vidcl.data.decoding.timeline import Timeline
from vidcl.data.manifest import WHOLE, Manifest, Span, split_named
from vidcl.data.sources.clip_lists import RowMaker
from vidcl.data.sources.naming import class_names
from vidcl.errors import InputError

_NO_SUBSET = ("", "default")


@dataclass(frozen=True)
class Entry:
    path: str  # as the export has it
    label: str
    span: Span = WHOLE
    subset: str = ""
    group: str = ""


def timeline_of(file: Path | None) -> Timeline | None:
    """The times of a video's frames. None if it is missing or unreadable, which decoding reports with its cause."""
    from vidcl.data.decoding.container import list_packets

    try:
        return list_packets(file, lambda: None).timeline if file else None
    except (InputError, OSError):
        return None


def manifest_of(
    export: Path, entries: list[Entry], files: dict[str, Path], known: Sequence[str], notes: Counter[str]
) -> Manifest:
    """`files` has the local file for each path that was found."""
    classes, splits = class_names((entry.label for entry in entries), known, notes), _splits(export, entries)
    by_clip = defaultdict[tuple[str, Span], list[Entry]](list)
    for entry in entries:
        by_clip[entry.path, entry.span].append(entry)
    rows, make_row = [], RowMaker()
    for (path, span), (entry, *repeats) in by_clip.items():
        if any(splits[repeat.subset] != splits[entry.subset] for repeat in repeats):
            raise InputError(f"{export}: '{path}' is in several splits.")
        if span.end == span.start:
            notes["segments of zero length, skipped"] += 1
        elif any(classes[repeat.label] != classes[entry.label] for repeat in repeats):
            notes["clips with several labels, skipped"] += 1
        else:
            file = files.get(path)
            name = file.relative_to(export.parent).as_posix() if file and file.is_relative_to(export.parent) else path
            rows.append(make_row(name, classes[entry.label], splits[entry.subset], entry.group, file, span))
    if not rows:
        counts = "".join(f"\n  {count} {note}" for note, count in (+notes).items())
        raise InputError(f"{export} holds no clip or segment with one label.{counts}")
    if not any(row.found for row in rows):
        raise InputError(
            f"None of the files in {export} was found, such as '{rows[0].name}'. Nothing is downloaded: put the "
            "export in the folder of its videos, or in a folder above them, and give namesakes their server's names."
        )
    return Manifest.of_rows("csv", rows, +notes)


def _splits(export: Path, entries: list[Entry]) -> dict[str, str]:
    """The split of each subset. Beside a named split, what is in no subset is for training."""
    splits = {entry.subset: split_named(entry.subset) for entry in entries}
    if not any(splits.values()):
        return splits
    for subset, split in splits.items():
        if not split and subset.casefold() not in _NO_SUBSET:
            raise InputError(f"{export}: the subset '{subset}' is not train, val or test, as the others are.")
    return {subset: split or "train" for subset, split in splits.items()}
