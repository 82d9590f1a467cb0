"""The groups of a store of the user's own data: those that were stated, and those found by content."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vidcl.data.clips import Clips
from vidcl.data.decoding.jobs import short_digest
from vidcl.data.manifest import Row
from vidcl.data.recordings import find_recordings, is_stated, lone_groups
from vidcl.data.signatures import WIDTH, signatures
from vidcl.data.store import Store

OWN_SOURCES = ("folder", "csv")  # a benchmark's lists name its source videos


@dataclass(frozen=True)
class Grouping:
    """For each clip, two names. They differ where a class is one recording, and so had to be divided."""

    groups: list[str]  # what is held out whole
    recordings: list[str]


def group_by_content(
    labels: np.ndarray, groups: Sequence[str], signatures_of: Callable[[np.ndarray], np.ndarray]
) -> Grouping:
    """`signatures_of` gives the signatures of some rows. It is not asked for those whose group is settled."""
    ids = _ids(groups)
    stated = np.array([is_stated(group) for group in groups], bool)
    searched = np.flatnonzero(~stated | lone_groups(labels, ids))
    codes = np.zeros((len(ids), WIDTH), np.uint8)
    codes[searched] = signatures_of(searched)
    names = dict(zip(ids.tolist(), groups, strict=True))

    def found(divide: bool) -> list[str]:
        joined = find_recordings(codes, labels, ids, stated, divide=divide).tolist()
        return [names.get(number) or _name(number) for number in joined]

    return Grouping(found(divide=True), found(divide=False))


def group_rows(
    rows: Sequence[Row], signatures_of: Callable[[list[Row]], np.ndarray], regrouped: Collection[str]
) -> tuple[list[Row], dict[str, Any]]:
    """The rows with their groups found, and the entries of a store's metadata that go with them.

    `regrouped` names the stated groups that were once a whole class, such as `cats/videos`. They still say
    nothing about recordings after the class has gained a clip elsewhere.
    """
    labels = np.unique([row.label for row in rows], return_inverse=True)[1]
    given = [row.group for row in rows]
    lone = {given[number] for number in np.flatnonzero(lone_groups(labels, _ids(given)))}
    void = {*regrouped, *filter(is_stated, lone)}
    file_names = {row.path: row.name for row in reversed(rows)}  # segments of a file share its first name
    groups = [_name(_id(file_names[row.path])) if row.group in void else row.group for row in rows]
    found = group_by_content(labels, groups, lambda numbers: signatures_of([rows[number] for number in numbers]))
    grouped = [replace(row, group=group) for row, group in zip(rows, found.groups, strict=True)]
    divided = {row.name: whole for row, whole in zip(grouped, found.recordings, strict=True) if whole != row.group}
    return grouped, {"recordings": divided, "regrouped": sorted(void)}


def split_notes(rows: Sequence[Row], divided: Mapping[str, str]) -> dict[str, int]:
    """What a user should know about a split before training on it."""
    train = [row for row in rows if row.split == "train"]
    trained = {divided.get(row.name, row.group) for row in train}
    leaking = sum(divided.get(row.name, row.group) in trained for row in rows if row.split != "train")
    untrained = {row.label for row in rows} - {row.label for row in train}
    notes = {
        "held-out clips that share a recording with a training clip": leaking,
        "classes without a training clip, which a run leaves out": len(untrained),
    }
    return dict(+Counter(notes))


def _id(name: str) -> int:
    return short_digest(name.encode(errors="replace"))


def _ids(names: Sequence[str]) -> np.ndarray:
    return np.array([_id(name) for name in names], np.uint64).view(np.int64)


def _name(group_id: int) -> str:
    """A name of the kind that counts as unstated."""
    return f"{group_id % 2**64:016x}"


def recordings_of(store: Store) -> list[str]:
    """The recording that each clip was cut from."""
    if store.grouped_by_content:
        divided = store.meta["recordings"]
        return [divided.get(name, group) for name, group in zip(store.names, store.groups, strict=True)]
    if store.meta["source"] in OWN_SOURCES:  # prepared by a release that did not look at content
        clips = Clips.of(store)
        return group_by_content(clips.labels, store.groups, lambda rows: signatures(clips[rows])).recordings
    return store.groups


def shared_sources(store: Store, train: Clips, test: Clips) -> dict[str, int]:
    """How far a split of `store` leaks: recordings with clips on both sides, and the test clips cut from them."""
    recordings = recordings_of(store)
    trained, tested = {recordings[row] for row in train.row}, [recordings[row] for row in test.row]
    copied = np.isin(test.column("digest"), train.column("digest"))
    leaking = [recording for recording, copy in zip(tested, copied, strict=True) if copy or recording in trained]
    return {"source_videos": len(set(leaking)), "test_clips": len(leaking)}
