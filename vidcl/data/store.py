"""A prepared data set: a folder with one clip file, whose metadata describes the classes and the split."""

from pathlib import Path
from typing import Any

import numpy as np

from vidcl.data.clip_file import ClipFile
from vidcl.data.clips import Clips
from vidcl.data.manifest import SPLITS
from vidcl.errors import InputError

STORE_FILE = "clips.h5"
PARTS_FOLDER = "parts"


class Store(ClipFile):
    def __init__(self, folder: Path) -> None:
        if not (folder / STORE_FILE).is_file():
            if (folder / PARTS_FOLDER).is_dir():
                raise InputError(f"The preparation of {folder} did not finish. Run the same command again.")
            raise InputError(f"No prepared data at {folder}. Run `vidcl prepare`, or set data.root.")
        super().__init__(folder / STORE_FILE)
        self.classes: list[str] = self.meta["classes"]
        self.grouped_by_content = "recordings" in self.meta

    def split(self, name: str) -> Clips:
        return Clips.of(self)[self.index["split"] == SPLITS.index(name)]

    def summary(self) -> dict[str, Any]:
        clips = np.bincount(self.index["split"], minlength=len(SPLITS)).tolist()
        missing = {split: sum(counts.values()) for split, counts in self.meta["missing"].items()}
        return {
            "source": self.meta["source"],
            "split": self.meta["split"],
            "classes": len(np.unique(self.index["label"])),
            "listed_classes": len(self.classes),
            "clips": {split: count for split, count in zip(SPLITS, clips, strict=True) if count},
            "missing": missing,
            "unreadable": len(self.meta["unreadable"]),
            "partial": bool(missing or self.meta["unreadable"]),
            "fingerprint": self.fingerprint,
        }
