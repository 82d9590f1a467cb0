"""What `vidcl inspect` prints. It needs no torch."""

import io
from pathlib import Path

import numpy as np
from safetensors import safe_open

from vidcl import model_folder
from vidcl.cli.printing import LISTED, counts_text, print_some, print_store, size_text
from vidcl.data.clip_file import ClipFile
from vidcl.data.clips import Clips
from vidcl.data.contact_sheet import contact_sheet
from vidcl.data.manifest import SPLITS
from vidcl.data.store import STORE_FILE, Store
from vidcl.errors import InputError
from vidcl.files import write_bytes


def inspect_path(path: Path, sheet: Path | None, everything: bool, verify: bool) -> None:
    folder = path.parent if path.name in (STORE_FILE, model_folder.MANIFEST) else path
    models = [place for place in (folder, folder / "model", folder / "checkpoint") if model_folder.is_model(place)]
    limit = None if everything else LISTED
    file, classes = _describe_model(models[0], limit) if models else _describe_store(Store(folder), limit)
    if verify:
        if file:
            file.verify()
        print("Every checksum is right.")
    if sheet:
        if file is None:
            raise InputError(f"{path} keeps no frames to draw.")
        contact_sheet(Clips.of(file), classes).save(picture := io.BytesIO(), "png")
        write_bytes(sheet, picture.getvalue())


def _describe_store(store: Store, limit: int | None) -> tuple[ClipFile, list[str]]:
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
    return store, store.classes


def _class_clips(record: model_folder.Record, state: Path) -> list[int]:
    """A record of version 1 also counts the clips that its bank of features has dropped, so the bank is asked."""
    with safe_open(state, "numpy") as tensors:
        if "bank/labels" in set(tensors.keys()):
            return np.bincount(tensors.get_tensor("bank/labels"), minlength=len(record["classes"])).tolist()
    return record["class_clips"]


def _describe_model(folder: Path, limit: int | None) -> tuple[ClipFile | None, list[str]]:
    manifest = model_folder.read_manifest(folder)
    record, config = manifest["current"], manifest["current"]["config"]
    paths = {role: model_folder.checked_file(folder, entry) for role, entry in record["files"].items()}
    recipe = " + ".join([config["method"], *config["regularizers"]])
    print(f"{folder}: {recipe} on {config['model']['backbone']}, {config['readout']} readout")
    class_clips = _class_clips(record, paths["state"])
    print(f"{len(record['classes'])} classes, from {sum(class_clips)} clips in {record['tasks_done']} updates")
    print("Files:", ", ".join(f"{role} {size_text(path.stat().st_size)}" for role, path in paths.items()))
    print(f"Scores are calibrated on: {record['calibration']['basis']}")
    print("The last update can be undone." if manifest["previous"] else "There is no update to undo.")
    rows = zip(record["classes"], class_clips, record["class_tasks"], strict=True)
    print_some((f"{name}: {clips} clips, since update {task + 1}" for name, clips, task in rows), limit)
    return ClipFile(paths["memory"]) if "memory" in paths else None, record["classes"]
