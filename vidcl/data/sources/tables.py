"""Reading a table from a CSV file, as spreadsheets save it, or from a workbook."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from vidcl.data.manifest import split_named
from vidcl.errors import InputError
from vidcl.files import read_text

_HEADER_WITHIN = 50
_CLOCK = re.compile(r"(?:(\d{1,9}):)?(\d{1,9}):(\d+(?:\.\d+)?)")
# 1,200.5 and 1.200,5 and 1 200: the mark between thousands is plain to see.
_THOUSANDS = re.compile(r"(?<=\d)(\s(?=\d{3})|,(?=\d{3}\.\d)|\.(?=\d{3},\d))")
_MISSING = ("", "na", "n/a", "nan", "null", "none")  # an empty cell, as R, pandas and databases write it
_FORMULA_ERRORS = ("#N/A", "#REF!", "#VALUE!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!")
_WORKBOOKS = (".xlsx", ".xlsm")
_OTHER_WORKBOOKS = (".xls", ".xlsb", ".ods", ".numbers")

# For each column that a table must have, the headings that it may go by, as `heading_words` writes them.
Required = Mapping[str, Collection[str]]


def as_seconds(text: str) -> float | None:
    """A number with a decimal point or comma, or [h:]m:s. None for anything else."""
    number = _THOUSANDS.sub("", text).replace(",", ".")
    if clock := _CLOCK.fullmatch(number):
        return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
    try:
        return float(number) if 0 <= float(number) < math.inf else None
    except ValueError:
        return None


@dataclass(frozen=True)
class Line:
    place: str
    cells: dict[str, str]
    delimiter: str  # empty in a workbook

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}.")

    def text(self, column: str) -> str:
        text = self.cells.get(column, "")
        if text in _FORMULA_ERRORS:
            raise self.error(f"'{column}' holds the formula error {text}")
        return text

    def required(self, column: str) -> str:
        if not (text := self.text(column)):
            raise self.error(f"'{column}' is empty")
        if "\n" in text:
            raise self.error("a value runs over several lines; a quote may be left open")
        return text

    def split(self, column: str = "split") -> str:
        if (name := self.text(column)) and not split_named(name):
            raise self.error(f"the split '{name}' is not train, val or test")
        return split_named(name)

    def seconds(self, column: str) -> float | None:
        text = self.text(column)
        if text.casefold() in _MISSING:
            return None
        if self.delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise self.error(f"the comma in {column}={text} may mark decimals or thousands; use a point or none")
        if (seconds := as_seconds(text)) is None:
            raise self.error(f"{column}={text} is not a time; write seconds, such as 12.5, or 0:00:12.5")
        return seconds


@dataclass(frozen=True)
class Table:
    place: str
    sheet: str  # empty for a CSV file
    headings: dict[str, str]  # a column's key in `Line.cells` -> its heading as typed
    lines: list[Line]

    def values(self, column: str) -> Iterator[str]:
        """The cells of a column that are not empty."""
        return filter(None, (line.cells.get(column) for line in self.lines))


def heading_words(heading: str) -> str:
    """`Start time (s)`, `start-time_s` and `StartTime [s]` all give `start_time_s`."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).casefold()))


def read_tables(path: Path, required: Required, notes: Counter[str]) -> list[Table]:
    """The rows under the first line that names the `required` columns: in a CSV file, or in each sheet."""
    if path.suffix.lower() in _OTHER_WORKBOOKS:
        raise InputError(f"{path}: {path.suffix} files are not read. Save it as .xlsx, or as CSV.")
    tables = _read_workbook(path, required, notes) if path.suffix.lower() in _WORKBOOKS else _read_csv(path, required)
    if not tables:
        raise InputError(f"{path} has no header row with the columns {', '.join(required)}.")
    if not any(table.lines for table in tables):
        raise InputError(f"{path} has a header and no rows.")
    return [table for table in tables if table.lines]


def _read_csv(path: Path, required: Required) -> list[Table]:
    """The header also shows the delimiter."""
    text = read_text(path)
    try:
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            rows = ((f"line {reader.line_num}", [cell.strip() for cell in row]) for row in reader)
            if table := _table(rows, required, str(path), delimiter=delimiter):
                return [table]
    except csv.Error as error:
        raise InputError(f"{path} is not readable as CSV: {error}.") from error
    return []


def _read_workbook(path: Path, required: Required, notes: Counter[str]) -> list[Table]:
    from vidcl.data.sources.workbooks import read_sheets

    tables = []
    for sheet, cells in read_sheets(path, notes).items():
        rows = ((f"row {number}", row) for number, row in enumerate(cells, 1))
        if table := _table(rows, required, f"{path}, sheet '{sheet}'", sheet=sheet):
            tables.append(table)
        elif cells:
            notes[f"sheet without the columns {', '.join(required)}, ignored: '{sheet}'"] = 1
    return tables


def _is_header(cells: Iterable[str], required: Required) -> bool:
    words = set(map(heading_words, cells))
    return all(words.intersection(spellings) for spellings in required.values())


def _table(
    rows: Iterator[tuple[str, list[str]]], required: Required, place: str, *, sheet: str = "", delimiter: str = ""
) -> Table | None:
    header = next((cells for _, cells in islice(rows, _HEADER_WITHIN) if _is_header(cells, required)), None)
    if header is None:
        return None
    headings = {}
    for number, heading in enumerate(header, 1):
        key = heading_words(heading) or f"column {number}"
        if key in headings:
            raise InputError(f"{place} has the column '{key}' twice.")
        headings[key] = heading or key
    lines, header_again = [], [cell.casefold() for cell in header]
    for where, cells in rows:
        line = Line(f"{place}, {where}", dict(zip(headings, cells, strict=False)), delimiter)
        if any(cells[len(header) :]):
            raise line.error(f"more cells than the header has; put quotes around a value with '{delimiter}'")
        if any(cells) and [cell.casefold() for cell in cells[: len(header)]] != header_again:
            lines.append(line)
    return Table(place, sheet, headings, lines)
