"""The names that a user's clips, classes and groups go by."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from vidcl.data.decoding.frame_folders import frame_files
from vidcl.data.sources.finding import composed
from vidcl.data.sources.ucf101 import source_video


def _tidy(label: str) -> str:
    return " ".join(composed(label).split()) or label


def _identity(label: str) -> str:
    return _tidy(label).casefold()


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)


def class_names(labels: Iterable[str], known: Sequence[str], notes: Counter[str]) -> dict[str, str]:
    """The class of each label. Letter case, stray spaces and the encoding of accents do not make another class.

    A `known` class keeps its spelling. Of several that fit, as an older model may hold, the closest is taken.
    """
    given = sorted(set(labels), key=lambda label: (_tidy(label), label))
    exact, spelling = set(known), dict[str, str]()
    for name in [*known, *map(_tidy, given)]:
        spelling.setdefault(_identity(name), name)
    names = {}
    for label in given:
        matches = [name for name in (composed(label), _tidy(label)) if name in exact]
        names[label] = matches[0] if matches else spelling[_identity(label)]
    _note_spellings(names, notes)
    _note_lookalikes(set(names.values()) - exact, known, notes)
    return names


def _note_spellings(names: dict[str, str], notes: Counter[str]) -> None:
    spellings: dict[str, set[str]] = {}
    for label, name in names.items():
        spellings.setdefault(name, {name}).add(composed(label))
    for name, found in spellings.items():
        if len(found) > 1:
            notes[f"spellings read as the class '{name}': {_quoted(sorted(found))}"] = len(found)


def _note_lookalikes(new: set[str], known: Sequence[str], notes: Counter[str]) -> None:
    """These are not merged, since `1.5` and `15` or `re-sign` and `resign` may well be two classes."""
    by_letters: dict[str, list[str]] = {}
    for name in [*known, *sorted(new)]:
        by_letters.setdefault(re.sub(r"[\s_.'\u2019-]", "", _identity(name)), []).append(name)
    for alike in by_letters.values():
        if len(alike) > 1 and new.intersection(alike):
            notes[f"classes with nearly the same name, kept apart: {_quoted(alike)}"] = len(alike)


def claim_name(name: str, taken: set[str]) -> str:
    """A clip's name, numbered if it is taken: two files may differ only in how an accent is encoded."""
    unique, number = composed(name), 1
    while unique in taken:
        number += 1
        unique = f"{composed(name)} ({number})"
    taken.add(unique)
    return unique


def default_group(path: Path) -> str:
    """The group of a clip that states none. Clips named as in UCF share their source; otherwise only copies do."""
    if named := source_video(path.stem):
        return named
    content = hashlib.sha256()
    with suppress(OSError):  # decoding names what is wrong with it
        for file in frame_files(path)[:2]:
            if file.is_file():
                with file.open("rb") as opened:
                    content.update(b"%d" % file.stat().st_size + opened.read(2**16))
    return content.hexdigest()[:16]
