"""What the commands print."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from vidcl.data.store import Store

LISTED = 20


def size_text(size: float) -> str:
    return f"{size / 1e9:.2f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB" if size >= 1e6 else f"{size / 1e3:.1f} KB"


def counts_text(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items())


def print_some(lines: Iterable[str], limit: int | None) -> None:
    listed = list(lines)
    for line in listed[:limit]:
        print(f"  {line}")
    if limit and len(listed) > limit:
        print(f"  and {len(listed) - limit} more, which `vidcl inspect --all` lists")


def print_store(store: Store, limit: int | None = LISTED) -> None:
    summary, meta = store.summary(), store.meta
    print(f"{store.path.parent}: {summary['source']}, split: {summary['split']}")
    print(f"{summary['classes']} classes; clips: {counts_text(summary['clips'])}")
    print(f"{store.index['frames'].sum()} frames in {size_text(store.nbytes)}")
    notes = meta["notes"] | {"segments clamped to the end of their video": len(meta["clamped"])}
    print_some((f"{count} {note}" for note, count in notes.items() if count), None)
    if summary["missing"]:
        present = {store.classes[label] for label in set(store.index["label"].tolist())}
        absent = summary["listed_classes"] - len(present)
        print(f"A partial copy. Listed but not found: {counts_text(summary['missing'])}; {absent} classes wholly.")
        missing = {n: +Counter({s: c.get(n, 0) for s, c in meta["missing"].items()}) for n in store.classes}
        shown = sorted((name for name in store.classes if missing[name]), key=lambda name: name not in present)
        print_some((f"{name} lacks {counts_text(missing[name])}" for name in shown), limit)
    if meta["unreadable"]:
        print("Could not be read:")
        print_some((f"{name}: {cause}" for name, cause in meta["unreadable"].items()), limit)


def print_results(folder: Path, results: Mapping[str, Any]) -> None:
    data, shared = results["data"], results["data"]["shared_with_train"]
    print(f"Accuracy (%) on each task, after each task; {results['readout']} readout:")
    for task, row in enumerate(results["accuracy_matrix"], 1):
        print(f"{task:4d} |", *(f"{accuracy:5.1f}" for accuracy in row))
    for name, scores in sorted(results["readouts"].items(), key=lambda item: item[0] != results["readout"]):
        print(f"Final accuracy {scores['final_accuracy']:.1f}%, forgetting {scores['forgetting']:.1f} ({name} readout)")
    print(f"Data: {data['source']}{', a partial copy' if data['partial'] else ''}; split: {data['split']}")
    print(
        f"Evaluated on {data['test_clips']} clips ({data['evaluated_on']}); {shared['test_clips']} of them come from "
        f"{shared['source_videos']} source videos that also gave training clips"
    )
    if clips := results["memory_clips"]:
        everything = ", which is every training clip" if results["memory_holds_all_clips"] else ""
        each = size_text(results["memory_bytes"] / clips)
        print(f"Memory: {clips} clips{everything}, {size_text(results['memory_bytes'])} ({each} a clip)")
    print(f"{results['seconds']:.0f} s, {results['train_clips_per_second']:.1f} training clips a second")
    print(f"Results, plots and the model are in {folder}")
