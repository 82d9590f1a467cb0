"""What `vidcl inspect` prints. It needs no torch."""

import io
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict
from itertools import repeat
from pathlib import Path

import numpy as np
from safetensors import safe_open

from vidcl import model_folder
from vidcl.cli.printing import LISTED, counts_text, print_some, print_store, size_text
from vidcl.data.clip_file import ClipFile
from vidcl.data.clips import Clips
from vidcl.data.contact_sheet import contact_sheet
from vidcl.data.manifest import SPLITS
from vidcl.data.origins import LearntClip, unpack
from vidcl.data.recordings import is_stated
from vidcl.data.store import STORE_FILE, Store
from vidcl.errors import InputError
from vidcl.files import write_bytes
from vidcl.progress import printable


def _find(path: Path) -> tuple[Path, bool]:
    """The folder of the model or the store, and whether it is a model."""
    folder = path.parent if path.name in (STORE_FILE, model_folder.MANIFEST) else path
    models = [place for place in (folder, folder / "model", folder / "checkpoint") if model_folder.is_model(place)]
    return (models[0], True) if models else (folder, False)


def inspect_path(path: Path, sheet: Path | None, everything: bool, verify: bool) -> None:
    (folder, is_model), limit = _find(path), None if everything else LISTED
    clips, classes = _describe_model(folder, limit) if is_model else _describe_store(Store(folder), limit)
    if verify:
        for file in clips.sources:
            assert isinstance(file, ClipFile)
            file.verify()
        print("Every checksum is right.")
    if sheet:
        if not len(clips):
            raise InputError(f"{path} keeps no frames to draw.")
        contact_sheet(clips, classes).save(picture := io.BytesIO(), "png")
        write_bytes(sheet, picture.getvalue())


def list_clips(path: Path, as_json: bool) -> None:
    folder = _find(path)[0]
    record = model_folder.read_manifest(folder)["current"]
    for clip in _learnt_clips(record, model_folder.checked_file(folder, record["files"]["state"])):
        group = f"  group {clip.group}" if clip.group and is_stated(clip.group) else ""
        text = f"{clip.id}  {clip.label or '(unlabelled)'}  {clip.place}{group}"
        print(json.dumps(asdict(clip)) if as_json else printable(text))


def _describe_store(store: Store, limit: int | None) -> tuple[Clips, list[str]]:
    print_store(store, limit)
    index = store.index
    shapes, counts = np.unique(np.stack([index["width"], index["height"]], 1), axis=0, return_counts=True)
    commonest = "x".join(map(str, shapes[counts.argmax()]))
    print(f"{index['frames'].min()} to {index['frames'].max()} frames a clip; {len(shapes)} sizes, mostly {commonest}")
    table = np.zeros((len(store.classes), len(SPLITS)), int)
    np.add.at(table, (index["label"], index["split"]), 1)
    print("Classes:")
    rows = (
        (name, {s: n for s, n in zip(SPLITS, row, strict=True) if n})
        for name, row in zip(store.classes, table, strict=True)
    )
    print_some((f"{name}: {counts_text(counts)}" for name, counts in rows if counts), limit)
    return Clips.of(store), store.classes


def _learnt_clips(record: model_folder.Record, state: Path) -> list[LearntClip]:
    """By class and then by place. The unlabelled clips come last."""
    with safe_open(state, "numpy") as file:
        names = set(file.keys())

        def of_part(part: str, labels: Iterable[str | None]) -> list[LearntClip]:
            digests = file.get_tensor(f"{part}/digests").view(np.uint64)
            known = unpack(file.get_tensor(f"{part}/origins"), digests) if f"{part}/origins" in names else {}
            pairs = zip(digests.tolist(), labels, strict=False)
            return [LearntClip.of(digest, label, known) for digest, label in pairs]

        # Version 1 had no ledger, and its list of clips went on counting those that the bank had dropped.
        if part := next((part for part in ("ledger", "bank") if f"{part}/labels" in names), None):
            clips = of_part(part, (record["classes"][label] for label in file.get_tensor(f"{part}/labels")))
        else:
            pairs = file.get_tensor("learnt/clips").view(np.uint64).tolist()
            clips = [LearntClip.of(digest, record["classes"][label], {}) for digest, label in pairs]
        clips += of_part("unlabelled", repeat(None)) if "unlabelled/digests" in names else []
    return sorted(clips, key=lambda clip: (clip.label is None, clip.label, clip.path, clip.start or 0))


def _describe_model(folder: Path, limit: int | None) -> tuple[Clips, list[str]]:
    manifest = model_folder.read_manifest(folder)
    record, config = manifest["current"], manifest["current"]["config"]
    paths = {role: model_folder.checked_file(folder, entry) for role, entry in record["files"].items()}
    recipe = " + ".join([config["method"], *config["regularizers"]])
    print(f"{folder}: {recipe} on {config['model']['backbone']}, {config['readout']} readout")
    classes, learnt = record["classes"], _learnt_clips(record, paths["state"])
    counts = Counter(clip.label for clip in learnt)
    clips = f"{len(learnt) - counts[None]} clips" + (f" and {counts[None]} unlabelled ones" if counts[None] else "")
    print(f"{len(classes)} classes, from {clips} in {record['tasks_done']} updates")
    sizes = Counter[str]()
    for role, path in paths.items():
        sizes[role.split()[0]] += path.stat().st_size
    print("Files:", ", ".join(f"{role} {size_text(size)}" for role, size in sizes.items()))
    stored = sum((Clips.of(ClipFile(path)) for path in paths.values() if path.suffix == ".h5"), Clips.empty())
    print(f"It holds pictures of {len(stored)} clips." if len(stored) else "It holds no pictures.")
    print(f"Scores are calibrated on: {record['calibration']['basis']}")
    _print_history(record, len(manifest["history"]), limit)
    print("Classes (`vidcl inspect --clips` lists their clips):")
    rows = zip(classes, record["class_tasks"], strict=True)
    print_some((f"{name}: {counts[name]} clips, since update {task + 1}" for name, task in rows), limit)
    labels = {int(clip.id, 16): classes.index(clip.label) for clip in learnt if clip.label}
    return stored.relabelled(np.array([labels[digest] for digest in stored.column("digest").tolist()])), classes


def _print_history(record: model_folder.Record, undoable: int, limit: int | None) -> None:
    updates = "update" if undoable == 1 else f"{undoable} updates"
    print(f"The last {updates} can be undone." if undoable else "There is no update to undo.")
    lines = []
    for step in reversed(record.get("steps", [])):
        accuracy = "" if step["accuracy"] is None else f", {step['accuracy']:.1f}% accuracy"
        lines.append(f"{step['time']} {step['action']}: {step['classes']} classes, {step['clips']} clips{accuracy}")
    print_some(lines, limit and model_folder.HISTORY)
