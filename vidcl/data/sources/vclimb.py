"""vCLIMB's task files: split -> tasks -> class -> items. They fix the class order and the tasks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from vidcl.data.manifest import SPLITS
from vidcl.data.sources.pickles import MAX_BYTES, load_plain
from vidcl.errors import InputError

MAX_ITEMS = 5_000_000


@dataclass(frozen=True)
class TaskFile:
    split_name: str
    classes: list[str]
    tasks: list[int]
    items: list[tuple[str, str, Any]]  # split, class, item


def is_task_file(path: Path) -> bool:
    return path.suffix.lower() in (".pkl", ".pickle")


def read_task_file(path: Path, item_type: type) -> TaskFile:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    with path.open("rb") as file:
        content = load_plain(file.read(MAX_BYTES + 1), path)
    items: list[tuple[str, str, Any]] = []
    try:
        classes = [name for task in content["train"] for name in task]
        for split in SPLITS:
            for task in content.get(split, []):
                for name, listed in task.items():
                    if not isinstance(listed, list) or len(items) + len(listed) > MAX_ITEMS:
                        raise TypeError(f"a class must hold a list, and the file at most {MAX_ITEMS} clips")
                    items += [(split, name, item) for item in listed]
        known = set(classes)
        if len(known) < len(classes) or not all(isinstance(name, str) for name in known):
            raise TypeError("class names must be distinct strings")
        if not all(name in known and isinstance(item, item_type) for _, name, item in items):
            raise TypeError("its entries are those of another data set")
    except (KeyError, TypeError, AttributeError, IndexError, ValueError) as error:
        raise InputError(f"{path} is not a vCLIMB task file for this data set: {error}.") from error
    return TaskFile(f"vCLIMB {path.name}", classes, [len(task) for task in content["train"]], items)
