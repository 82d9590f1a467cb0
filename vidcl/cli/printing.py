"""What the commands print."""

from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vidcl.data.store import Store

if TYPE_CHECKING:
    from vidcl.learner.api import Update
    from vidcl.learner.evaluation import Evaluation
    from vidcl.learner.prediction import Prediction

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


def print_evaluation(evaluation: "Evaluation") -> None:
    over_classes = f"{evaluation.mean_class_accuracy:.1f}% as a mean over classes"
    print(f"Accuracy {evaluation.accuracy:.1f}% on {evaluation.clips} clips; {over_classes}")
    print_some((f"{accuracy:5.1f}% {name}" for name, accuracy in evaluation.per_class.items()), None)
    if evaluation.seen_in_training:
        print(f"Left out: {evaluation.seen_in_training} clips that the model has learnt from")
    if evaluation.other_classes:
        print(f"Left out, as the model lacks their classes: {counts_text(evaluation.other_classes)}")
    print_some((f"skipped {name}: {cause}" for name, cause in evaluation.skipped.items()), None)


def print_update(folder: Path, update: "Update", classes: int) -> None:
    print(f"Learnt {update.clips} clips. {folder} has {classes} classes.")
    for title, names in {"New": update.new_classes, "More clips of": update.extended_classes}.items():
        if names:
            print(f"{title}: {', '.join(names)}")
    notes = update.notes | {"clips known already, not counted again": update.repeated}
    print_some((f"{count} {note}" for note, count in notes.items() if count), None)
    print_some((f"skipped {name}: {cause}" for name, cause in update.skipped.items()), None)
    if update.old_after is not None:
        before = "" if update.old_before is None else f"{update.old_before:.1f}% before, "
        print(f"Old classes: {before}{update.old_after:.1f}% now")
    if update.new_accuracy is not None:
        print(f"New classes: {update.new_accuracy:.1f}%")
    if update.old_after is not None or update.new_accuracy is not None:
        print(f"Measured on {update.basis}.")
    elif update.clips:
        print("This model holds no data to judge its classes on. Use `vidcl evaluate`.")
    if update.held_out:
        print("On the val and test clips given:")
        print_evaluation(update.held_out)


def prediction_text(prediction: "Prediction") -> str:
    when = "" if prediction.end is None else f" {prediction.start:.1f}-{prediction.end:.1f} s"
    ranked = ", ".join(f"{entry['label']} {entry['score']:.0%}" for entry in prediction.top)
    return f"{prediction.path}{when}: {'unknown; nearest: ' if prediction.unknown else ''}{ranked}"
