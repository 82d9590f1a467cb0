"""A user's list of clips, in a CSV file or a workbook."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from vidcl.data.manifest import WHOLE, Manifest, Row, Span, split_named
from vidcl.data.sources.columns import REQUIRED, find_columns
from vidcl.data.sources.naming import claim_name, class_names, default_group
from vidcl.data.sources.tables import Line, read_tables


def _locate(folder: Path, given: str) -> tuple[Path, bool]:
    """The file that a row names, and whether it is there. A list and a disk may encode accents differently."""
    spellings = [given] if given.isascii() else [given, *(unicodedata.normalize(f, given) for f in ("NFC", "NFD"))]
    files = [folder / os.path.expanduser(name) for name in spellings]  # noqa: PTH111 (Path's raises on "~a.mp4")
    for file in files:
        try:
            file.stat()
        except PermissionError:
            pass  # not missing, but unreadable, as decoding will say
        except (OSError, ValueError):
            continue
        return file, True
    return files[0], False


class RowMaker:
    """Makes the rows of one list, each with a name of its own and a group."""

    def __init__(self) -> None:
        self._taken, self._group_of = set[str](), cache(default_group)

    def __call__(self, given: str, label: str, split: str, group: str, file: Path | None, span: Span) -> Row:
        name = claim_name(given if span == WHOLE else f"{given}#{span.start}-{span.end or ''}", self._taken)
        return Row(name, label, split, group or (self._group_of(file) if file else name), file, span)


def read_csv(path: Path, known: Sequence[str] = ()) -> Manifest:
    """Columns path, label, and optionally split, start, end, group. Paths count from the list's folder.

    A sheet named train, val or test gives that split. Classes are spelt as in `known`, where they are in it.
    """
    notes, folder = Counter[str](), path.parent
    tables = [(table, find_columns(table, notes)) for table in read_tables(path, REQUIRED, notes)]
    if len(tables) > 1:
        notes[f"sheets read as one list: {', '.join(table.sheet for table, _ in tables)}"] = len(tables)
    lines = [(line, columns, split_named(table.sheet)) for table, columns in tables for line in table.lines]
    classes = class_names((line.required(columns.label) for line, columns, _ in lines), known, notes)
    has_splits = any(line.text(columns.split) or sheet_split for line, columns, sheet_split in lines)
    listed, make_row = dict[tuple[Path, Span], tuple[Row, Line]](), RowMaker()
    for line, columns, sheet_split in lines:
        given, span = line.required(columns.path).replace("\\", "/"), columns.span(line)
        label, split = classes[line.text(columns.label)], line.split(columns.split) or sheet_split
        if has_splits and not split:
            raise line.error(f"'{columns.split or 'split'}' is empty")
        file, found = _locate(folder, given)
        if span.end == span.start:
            notes["segments of zero length, skipped"] += 1
        elif (file, span) in listed:
            row, first = listed[file, span]
            columns.check_repeat(first, line)
            if (row.label, row.split) != (label, split):
                raise line.error(f"'{row.name}' is listed again with another label or split")
            notes["repeated rows, read once"] += 1
        else:
            row = make_row(given, label, split, line.text(columns.group), file if found else None, span)
            listed[file, span] = row, line
    return Manifest.of_rows("csv", [row for row, _ in listed.values()], notes)
