"""Finding the clips of a model that a user means by a file, a folder, a group, a name, an id or a pattern."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from vidcl.data.decoding.jobs import Job, digests
from vidcl.data.origins import LearntClip, Origin, Origins, clip_id, full_path
from vidcl.data.sources.finding import composed
from vidcl.data.sources.searching import ClipSearch
from vidcl.engine.state import State
from vidcl.errors import InputError

ClipSpec = str | os.PathLike[str] | LearntClip


@dataclass
class Matches:
    held: set[int] = field(default_factory=set)  # the digests of the model's clips that match
    given: set[int] = field(default_factory=set)  # those of the files given, whether or not the model has them
    unnamed: int = 0  # clips that a name or a pattern could not be tried on


def match_clips(state: State, specs: Iterable[ClipSpec]) -> Matches:
    """Each spec must match some clip, so that a slip of the finger never passes for a removal."""
    known = state.ledger.origins | state.unlabelled.origins
    held = [*state.ledger.digests.tolist(), *state.unlabelled.digests.tolist()]
    origins, matches = {digest: known.get(digest, Origin()) for digest in held}, Matches()
    by_id, unnamed = {clip_id(digest): digest for digest in held}, sum(not own.name for own in origins.values())
    for spec in specs:
        text = spec.id if isinstance(spec, LearntClip) else os.fspath(spec)
        if text in by_id:
            found = {by_id[text]}
        elif not text.strip():
            raise InputError("An empty name matches no clip.")
        elif os.path.exists(text):  # noqa: PTH110 (Path's raises on a name that is too long)
            matches.given |= (content := _content(Path(text)))
            found = _under(text, origins) | {d for d, own in origins.items() if content & {d, own.file_digest}}
            found |= {digest for digest, own in origins.items() if own.group == text}
        else:
            found, matches.unnamed = _under(text, origins) | _named(composed(text), origins), unnamed
        if not found:
            hint = f" It does not know the names of {unnamed} clips: give their files." if unnamed else ""
            raise InputError(f"No clip of this model matches '{text}'. `vidcl inspect --clips` lists them.{hint}")
        matches.held |= found
    return matches


def _content(path: Path) -> set[int]:
    """A copy of a clip counts as the clip, wherever it lies."""
    # Numbered images may have been learnt as one clip, or each by itself.
    readings = (ClipSearch(frame_folders).in_any(path) for frame_folders in (None, True, False))
    files = {file for reading in readings for file in reading} if path.is_dir() else [path]
    return {digests(Job(file))[0] for file in files if file.is_file() or file.is_dir()}


def _under(text: str, origins: Origins) -> set[int]:
    """The clips that came from this file or folder, which may be gone."""
    places = {full_path(text), os.path.realpath(text)}
    inside = tuple(place.rstrip(os.sep) + os.sep for place in places)
    return {digest for digest, own in origins.items() if own.path in places or own.path.startswith(inside)}


def _named(text: str, origins: Origins) -> set[int]:
    """The text is tried as it stands, and then as a pattern. Brackets are common in file names, so they stay text."""
    names = {
        digest: [composed(name) for name in (own.name, own.group, own.path, Path(own.path or own.name).name) if name]
        for digest, own in origins.items()
    }
    exact = {digest for digest, own in names.items() if text in own}
    patterns = [pattern.replace("[", "[[]") for pattern in (text, full_path(text))]
    return exact or {d for d, own in names.items() if any(fnmatchcase(name, p) for name in own for p in patterns)}
