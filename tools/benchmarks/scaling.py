"""Whole runs with ten times the clips, the classes or the memory."""

import json
from dataclasses import replace

from inputs import Size, image_store
from measuring import Table, timed_command


def run(table: Table, size: Size) -> None:
    unit = {"small": 1, "large": 4}[size.name]
    base = {"clips": 1000 * unit, "classes": 10, "memory": 100 * unit}
    seconds = []
    for grown in (None, *base):
        counts = base | ({grown: 10 * base[grown]} if grown else {})
        folder = size.folder / f"scaling-{grown}"
        store = image_store(folder / "store", counts["classes"], counts["clips"], side=16)
        words = [f"data.root={store}", f"memory.size={counts['memory']}", f"output={folder / 'run'}", "data.tasks=2"]
        words += ["model.backbone=slim_resnet18", "model.size=16", "train.epochs=1", "method=icarl", "regularizers=im"]
        timing = timed_command("train", "paper/cifar100_er", *words, "memory.selector=energy")
        seconds.append(json.loads((folder / "run" / "results.json").read_text())["seconds"])
        title = f"run with 10x the {grown}" if grown else f"run of {base['clips']} images"
        table.add(
            f"{title}, without start-up",
            size.name,
            replace(timing, seconds=seconds[-1]),
            f"{seconds[-1] / seconds[0]:.1f}x",
        )
