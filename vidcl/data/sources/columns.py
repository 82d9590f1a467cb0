"""Which column of a user's list is which, whatever its heading."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

from vidcl.data.manifest import Span, split_named
from vidcl.data.sources.tables import Line, Table, as_seconds, heading_words
from vidcl.data.sources.workbooks import ClockTime
from vidcl.errors import InputError


def _spellings(*parts: str) -> list[str]:
    """Each choice of one word from every part, joined with and without underscores. `-` leaves a part out."""
    choices = ([word for word in words if word != "-"] for words in product(*map(str.split, parts)))
    return [joint.join(words) for words in choices if words for joint in ("_", "")]


def _time_spellings(names: str) -> list[str]:
    units = "- s sec secs second seconds in_seconds ms msec millis milliseconds"
    before, after = "- clip segment t time timestamp", "- time timestamp ts"
    return _spellings(before, names, after, units)


_PATHS = _spellings("- video clip image img media", "path file filename filepath", "- name path")
_LABELS = _spellings("label class category action activity gesture", "- name label class")
# Of the headings in a list, the first is the documented one, and wins over any other.
REQUIRED = {
    "path": [*_PATHS, *_spellings("video clip image", "- name"), "fname"],
    "label": [*_LABELS, "labels", "classes"],
}
_HEADINGS = REQUIRED | {
    "split": ["split", "set", "subset", "partition", "phase", "usage", "dataset", "data_split", "split_name"],
    "start": [*_time_spellings("start begin onset"), "from", "in_point"],
    "end": [*_time_spellings("end stop finish"), "to", "out_point"],
    "duration": _time_spellings("duration length"),
    "group": _spellings("group recording source_video session", "- id name"),
}
_MILLISECONDS = re.compile(r"(ms|msec|millis|milliseconds)$")
_CUT_WORD = r"^((mark|frame|time|tc)_)?({})(_?(frame|time|tc))?$"
# Headings that suggest a start or an end, in a form that is not read.
_HINTS = {
    "start": re.compile(r"start|begin|onset|offset|first_?frame|" + _CUT_WORD.format("from|in")),
    "end": re.compile(r"stop|finish|offset|last_?frame|(^|_|frame)end(_|$|frame)|" + _CUT_WORD.format("to|out")),
}
_SPLIT_FLAG = re.compile(r"(is_?|in_|for_)?(train|training|test|testing|val|valid|validation|holdout|held_out)(_?set)?")
_LOOSE_TIME = re.compile(r"-?\.?\d[\d\s:;.,hms-]*(secs?|seconds|min|am|pm)?", re.IGNORECASE)
_DATE = re.compile(r"20\d\d([-/.]\d\d?){2}|(\d\d?[-/.]){2}20\d\d")
_ROW_NUMBER = re.compile(r"(.*_)?(id|index|idx|no|nr|number|row|n)|column \d+|unnamed.*")


def names_a_label(name: str) -> bool:
    """Whether a field of this name, such as `Action` or `videoLabels`, is likely to hold the class."""
    return re.sub("^(video|clip|image)_", "", heading_words(name)) in REQUIRED["label"]


@dataclass(frozen=True)
class Columns:
    """The keys of a table's columns; empty for one that it lacks."""

    path: str
    label: str
    split: str
    start: str
    end: str
    duration: str
    group: str
    ignored: list[str]

    def span(self, line: Line) -> Span:
        start, end = _seconds(line, self.start) or 0.0, _seconds(line, self.end)
        if (duration := _seconds(line, self.duration)) is not None:
            end = round(start + duration, 6)
        if end is not None and end < start:
            raise line.error(f"the end, {end:g} s, is before the start, {start:g} s")
        return Span(start, end)

    def check_repeat(self, first: Line, again: Line) -> None:
        """Rows that read alike are no repeat if an ignored column may hold their times."""
        for column in self.ignored:
            values = {line.cells.get(column, "") for line in (first, again)}
            numeric = all(map(_is_time, values)) and not _ROW_NUMBER.fullmatch(column)
            if len(values) > 1 and (numeric or any(hint.search(column) for hint in _HINTS.values())):
                raise again.error(
                    f"this file is listed again with another '{column}', a column that is not read. If it marks a "
                    "part of the video, give the columns start and end, in seconds; otherwise delete it"
                )


def _seconds(line: Line, column: str) -> float | None:
    seconds = line.seconds(column)
    return seconds / 1000 if seconds and _MILLISECONDS.search(column) and ":" not in line.text(column) else seconds


def _is_time(text: str) -> bool:
    """Loosely: also time codes, ranges and numbers with a unit, which are not read. Dates are not."""
    return bool(_LOOSE_TIME.fullmatch(text)) and not _DATE.match(text)


def _fits(role: str, values: Iterable[str]) -> bool:
    """Whether the cells bear a heading out: `set` may count the sets of a match, and `from` may name a website."""
    if role == "split":
        return any(map(split_named, values))
    return any(map(_is_time, values)) if role in ("start", "end", "duration") else True


def _column(table: Table, role: str) -> str:
    if role in table.headings:
        return role
    found = [key for key in dict.fromkeys(_HEADINGS[role]) if key in table.headings and _fits(role, table.values(key))]
    if len(found) > 1 and role not in ("group", "duration"):
        both = " and ".join(f"'{table.headings[key]}'" for key in found[:2])
        raise InputError(f"{table.place}: both {both} could be the column '{role}'. Rename the right one to '{role}'.")
    return found[0] if found else ""


def find_columns(table: Table, notes: Counter[str]) -> Columns:
    """Ignored columns are named in `notes`. One that seems to cut or to split the clips is an error."""
    keys = {role: _column(table, role) for role in _HEADINGS}
    if keys["end"] or not keys["start"]:  # without a start, a duration only describes the file
        keys["duration"] = ""
    ignored = [key for key in table.headings if key not in keys.values() and any(table.values(key))]
    columns = Columns(**keys, ignored=ignored)
    for key in ignored:
        _check_ignorable(table, key, columns)
        notes[f"column that is not read: '{table.headings[key]}'"] = 1
    _check_clock_times(table, columns)
    return columns


def _check_ignorable(table: Table, key: str, columns: Columns) -> None:
    heading, values = table.headings[key], set(table.values(key))
    lacking = {"start": not columns.start, "end": not (columns.end or columns.duration)}
    if any(lacking[role] and hint.search(key) for role, hint in _HINTS.items()) and any(map(_is_time, values)):
        raise InputError(
            f"{table.place}: the column '{heading}' seems to mark a part of a video, and is not read. Give the "
            "columns start and end, in seconds, or delete it to use whole videos."
        )
    splits = set(map(split_named, values))  # with "" for any other value: a train may be a vehicle
    holds_splits = len(splits - {""}) > 1 or splits <= {"val", "test"}
    if not columns.split and (holds_splits or _SPLIT_FLAG.fullmatch(key)):
        raise InputError(
            f"{table.place}: the column '{heading}' seems to hold clips out, and is not read. Give a column split "
            "with train, val or test, or delete it."
        )


def _check_clock_times(table: Table, columns: Columns) -> None:
    """A spreadsheet takes a typed 1:30 for an hour and a half. Only a time with seconds shows that h:m:s was typed."""
    cells = (text for key in (columns.start, columns.end, columns.duration) for text in table.values(key))
    times = [text for text in cells if isinstance(text, ClockTime) and as_seconds(text)]
    if times and all(text.endswith(":00") for text in times):
        raise InputError(
            f"{table.place}: no time has seconds, so {times[0].removesuffix(':00')} may mean hours and minutes, or "
            "minutes and seconds. Write the times as numbers of seconds."
        )
