"""Reading a CSV file as spreadsheets save it."""

import csv
import io
import math
import re
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from vidcl.errors import InputError
from vidcl.files import read_text

_HEADER_WITHIN = 50
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:\.\d+)?)")
_SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"} | dict.fromkeys(
    ("val", "valid", "validate", "validation"), "val"
)


@dataclass(frozen=True)
class Line:
    place: str
    cells: dict[str, str]
    delimiter: str

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}.")

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def required(self, column: str) -> str:
        if not self.text(column):
            raise self.error(f"'{column}' is empty")
        return self.text(column)

    def split(self) -> str:
        if (name := self.text("split")) and not split_named(name):
            raise self.error(f"the split '{name}' is not train, val or test")
        return split_named(name)

    def seconds(self, column: str) -> float | None:
        """A number with a decimal point or comma, or [h:]m:s."""
        text = self.text(column)
        if not text:
            return None
        if self.delimiter != ";" and re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
            raise self.error(f"the comma in {column}={text} may mark decimals or thousands; use a point or none")
        number = text.replace(",", ".")
        if clock := _CLOCK.fullmatch(number):
            return 3600 * int(clock[1] or 0) + 60 * int(clock[2]) + float(clock[3])
        try:
            if 0 <= float(number) < math.inf:
                return float(number)
        except ValueError:
            pass
        raise self.error(f"{column}={text} is not a time; write seconds, such as 12.5, or 0:00:12.5")


def split_named(name: str) -> str:
    """train, val or test; empty for any other name."""
    return _SPLIT_NAMES.get(name.casefold(), "")


def _column(heading: str) -> str:
    return "_".join(heading.casefold().replace("-", " ").split())


def read_table(path: Path, required: Collection[str]) -> list[Line]:
    """The rows under the first line that names the `required` columns; that line also shows the delimiter."""
    text = read_text(path)
    try:
        for delimiter in ",;\t|":
            reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            headers = ([_column(cell) for cell in row] for row in islice(reader, _HEADER_WITHIN))
            if header := next((names for names in headers if set(required) <= set(names)), None):
                break
        else:
            raise InputError(f"{path} has no header row with the columns {', '.join(required)}.")
        if twice := [name for name in header if name and header.count(name) > 1]:
            raise InputError(f"{path} has the column '{twice[0]}' twice.")
        lines = []
        for row in reader:
            cells = [cell.strip() for cell in row]
            line = Line(f"{path}, line {reader.line_num}", dict(zip(header, cells, strict=False)), delimiter)
            if any(cells[len(header) :]):
                raise line.error(f"more cells than the header has; put quotes around a value with '{delimiter}'")
            if any("\n" in line.text(column) for column in required):
                raise line.error("a value runs over several lines; a quote may be left open")
            if any(cells) and list(map(_column, cells[: len(header)])) != header:
                lines.append(line)
    except csv.Error as error:
        raise InputError(f"{path} is not readable as CSV: {error}.") from error
    if not lines:
        raise InputError(f"{path} has a header and no rows.")
    return lines
