"""Reading the cells of an Excel workbook as text."""

import datetime
import re
import zipfile
import zlib
from collections import Counter
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from vidcl.errors import InputError
from vidcl.files import MAX_TEXT_BYTES

MAX_CELLS = 50_000_000  # a sheet is held whole, from A1 to its farthest cell
_ADDRESS = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]{1,7})(\d{1,10})""")
# A formula with no stored result, as scripts write them. One whose result is empty text has t="str".
_UNCALCULATED = re.compile(rb'<c\s(?![^<>]*t="str")[^<>]*><f\b[^<>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')


class ClockTime(str):
    """A cell that the spreadsheet took for a time, as h:m:s."""


def _check_contents(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        parts = [part for part in archive.infolist() if part.filename.endswith(".xml")]
        if sum(part.file_size for part in parts) > MAX_TEXT_BYTES:
            raise InputError(f"{path} unpacks to more than the limit of {MAX_TEXT_BYTES >> 20} MB.")
        for xml in map(archive.read, parts):
            letters, height = set(), 0
            for address in _ADDRESS.finditer(xml):
                letters.add(address[1])
                height = max(height, int(address[2]))
            if height * max(map(_column_number, letters), default=0) > MAX_CELLS:
                raise InputError(f"{path} has a sheet that spans more than the limit of {MAX_CELLS:,} cells.")
            if _UNCALCULATED.search(xml):
                raise InputError(f"{path} has formulas without results. Open it in a spreadsheet program, and save it.")


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(reversed(letters.upper())))


def _text(value: object) -> str:
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds(), 3), 60)
        return ClockTime(f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000"))
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float):
        return f"{value:.15g}"  # as the spreadsheet shows it: 7 and 0.3, not 7.0 and 0.30000000000000004
    return str(getattr(value, "value", value)).strip()  # an error such as #N/A has a `value`


def _cells(sheet: CalamineSheet) -> list[list[str]]:
    rows = [list(map(_text, row)) for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)]
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:  # a cell merged downwards speaks for each of its rows
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    return rows


def read_sheets(path: Path, notes: Counter[str]) -> dict[str, list[list[str]]]:
    """The rows of each visible sheet, by its name. A formula gives its stored result, and is never run."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    sheets = {}
    try:
        _check_contents(path)
        with CalamineWorkbook.from_path(path) as workbook:
            for about in workbook.sheets_metadata:
                if about.visible != SheetVisibleEnum.Visible:
                    notes[f"hidden sheet, ignored: '{about.name}'"] = 1
                elif about.typ == SheetTypeEnum.WorkSheet:
                    sheets[about.name] = _cells(workbook.get_sheet_by_name(about.name, load_merged_cells=True))
    except (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{path} is not a readable workbook ({error}). It may be damaged, or have a password."
        ) from error
    return sheets
